// Runs a kernel's threads on the host. A thread runs until it ends or waits, and one that waits
// keeps a stack of its own. Threads start in one order in even blocks and in the other in odd ones,
// so that a missing barrier gives wrong results.
#include "tests/cuda/double/emulator.h"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <array>
#include <cstdio>
#include <deque>
#include <memory>

#include "tests/cuda/double/machine.h"

namespace emulator {
namespace {

constexpr unsigned kWarp = 32;

[[noreturn]] void fail(const char* what) {
    std::fprintf(stderr, "the CUDA emulator found %s\n", what);
    std::abort();
}

struct Context {
    ucontext_t registers{};
    const void* stack = nullptr;  // for AddressSanitizer
    size_t stack_bytes = 0;
};

class Scheduler {
public:
    static Scheduler& only() {
        static Scheduler& scheduler = *new Scheduler;
        return scheduler;
    }

    Position position{};

    void run(unsigned blocks, unsigned threads, const std::function<void()>& body) {
        body_ = &body;
        threads_ = threads;
        for (unsigned block = 0; block < blocks; ++block) {
            position.block.x = block;
            started_ = ended_ = 0;
            while (ended_ < threads_) {
                resume(next_fiber());
            }
        }
    }

    void barrier() { meet(at_barrier_, threads_); }

    float shuffle(float value, unsigned distance) {
        const unsigned own = position.thread.x;
        Warp& warp = warps_.at(own / kWarp);
        // Two sets, since a lane may bring its next value before all have taken this one.
        std::array<float, kWarp>& values = warp.values[warp.turn % 2];
        values[own % kWarp] = value;
        warp.turn += warp.waiting.size() + 1 == kWarp ? 1 : 0;
        meet(warp.waiting, kWarp);
        return values.at(own % kWarp ^ distance);
    }

private:
    struct Fiber : Context {
        std::vector<char> memory = std::vector<char>(size_t{96} << 10);
    };
    struct Warp {
        std::vector<Fiber*> waiting;
        std::array<std::array<float, kWarp>, 2> values{};
        unsigned turn = 0;
    };

    Fiber& next_fiber() {
        if (!ready_.empty()) {
            Fiber& fiber = *ready_.front();
            ready_.pop_front();
            return fiber;
        }
        if (started_ == threads_) {
            fail("threads that wait for others which have ended, or wait elsewhere");
        }
        if (idle_.empty()) {
            Fiber& fiber = fibers_.emplace_back();
            capture(fiber);
            fiber.stack = fiber.registers.uc_stack.ss_sp = fiber.memory.data();
            fiber.stack_bytes = fiber.registers.uc_stack.ss_size = fiber.memory.size();
            makecontext(&fiber.registers, work, 0);
            return fiber;
        }
        Fiber& fiber = *idle_.back();
        idle_.pop_back();
        return fiber;
    }

    [[gnu::noinline]] static void capture(Context& context) { getcontext(&context.registers); }

    static void work() {
        Scheduler& self = only();
        arrived(nullptr, &self.main_);
        while (true) {
            while (self.started_ < self.threads_) {
                const unsigned next = self.started_++;
                self.position.thread.x =
                    self.position.block.x % 2 == 0 ? next : self.threads_ - 1 - next;
                (*self.body_)();
                ++self.ended_;
                if (!self.ready_.empty()) {
                    break;
                }
            }
            self.idle_.push_back(self.current_);
            jump(*self.current_, self.main_, &self.main_);
        }
    }

    void meet(std::vector<Fiber*>& waiting, size_t count) {
        if (waiting.size() + 1 == count) {
            ready_.insert(ready_.end(), waiting.begin(), waiting.end());
            waiting.clear();
            return;
        }
        const unsigned own = position.thread.x;
        waiting.push_back(current_);
        jump(*current_, main_, &main_);
        position.thread.x = own;
    }

    void resume(Fiber& fiber) {
        current_ = &fiber;
        jump(main_, fiber, nullptr);
    }

    static void arrived([[maybe_unused]] void* saved, [[maybe_unused]] Context* left) {
#ifdef __SANITIZE_ADDRESS__
        __sanitizer_finish_switch_fiber(saved, left == nullptr ? nullptr : &left->stack,
                                        left == nullptr ? nullptr : &left->stack_bytes);
#endif
    }

    // Not by swapcontext, of which AddressSanitizer warns.
    [[gnu::noinline]] static void jump(Context& from, Context& to, Context* comes_back_from) {
        volatile bool back = false;
        void* saved = nullptr;
        getcontext(&from.registers);
        if (!back) {
            back = true;
#ifdef __SANITIZE_ADDRESS__
            __sanitizer_start_switch_fiber(&saved, to.stack, to.stack_bytes);
#endif
            setcontext(&to.registers);
        }
        arrived(saved, comes_back_from);
    }

    const std::function<void()>* body_ = nullptr;
    unsigned threads_ = 0;
    unsigned started_ = 0;
    unsigned ended_ = 0;
    Context main_;
    Fiber* current_ = nullptr;
    std::deque<Fiber> fibers_;
    std::vector<Fiber*> idle_;
    std::deque<Fiber*> ready_;
    std::vector<Fiber*> at_barrier_;
    std::array<Warp, 32> warps_;
};

}  // namespace

Position& position() {
    static Position& only = Scheduler::only().position;
    return only;
}

void barrier() {
    Scheduler::only().barrier();
}

float shuffle(unsigned lanes, float value, int distance) {
    if (lanes != 0xFFFFFFFFU) {
        fail("a shuffle of less than a whole warp, which it cannot do");
    }
    return Scheduler::only().shuffle(value, distance);
}

cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                         const std::vector<const void*>& pointers, std::function<void()> body) {
    Machine& machine = Machine::only();
    const dim3 grid = config.gridDim;
    const dim3 block = config.blockDim;
    if (machine.fails_now()) {
        return cudaErrorLaunchFailure;
    }
    if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024) {
        return cudaErrorInvalidConfiguration;
    }
    if (grid.y * grid.z * block.y * block.z != 1 || config.dynamicSmemBytes != 0) {
        fail("a launch with more than one axis or with dynamic shared memory, which it cannot do");
    }
    for (const void* pointer : pointers) {
        if (pointer != nullptr && !machine.on_device(pointer, 0)) {
            return cudaErrorIllegalAddress;
        }
    }
    const std::string name = "emulated kernel " + std::to_string(machine.number_of(kernel));
    return machine.queue(
               config.stream, {name, grid.x, block.x},
               [=, body = std::move(body)] { Scheduler::only().run(grid.x, block.x, body); })
               ? cudaSuccess
               : cudaErrorInvalidResourceHandle;
}

}  // namespace emulator

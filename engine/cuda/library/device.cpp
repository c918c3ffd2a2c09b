// The first CUDA device: its memory, its stream, and which library or kernel takes a problem.
#include <algorithm>
#include <utility>

#include "engine/cuda/library/blas.h"
#include "engine/cuda/library/dnn.h"
#include "engine/cuda/library/kernels.h"

namespace opscope::gpu {
namespace {

// The first call that makes a context.
cudaStream_t new_stream() {
    cudaStream_t stream = nullptr;
    const cudaError_t status = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    int mode = cudaComputeModeDefault;
    if (status == cudaErrorDevicesUnavailable &&
        cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, 0) == cudaSuccess &&
        mode != cudaComputeModeDefault) {
        throw std::runtime_error(
            std::string(mode == cudaComputeModeProhibited
                            ? "the GPU's compute mode forbids all use"
                            : "the GPU is in exclusive-process mode, and another process has it. "
                              "Each build is a process, so record one GPU build at a time, or "
                              "start NVIDIA's MPS") +
            "; `nvidia-smi -c DEFAULT` changes the mode");
    }
    check(status, "making a stream");
    return stream;
}

void require_aligned(const Operands& io) {
    uintptr_t bits = reinterpret_cast<uintptr_t>(io.scratch);  // NOLINT(modernize-use-auto)
    for (const void* input : io.inputs) {
        bits |= reinterpret_cast<uintptr_t>(input);
    }
    for (const void* output : io.outputs) {
        bits |= reinterpret_cast<uintptr_t>(output);
    }
    if (bits % 16 != 0) {
        throw std::logic_error("a tensor on the GPU is not aligned for wide loads");
    }
}

class CudaDevice final : public Device {
public:
    CudaDevice() {
        check(cudaDeviceGetAttribute(&stream_.multiprocessors, cudaDevAttrMultiProcessorCount, 0),
              "describing the device");
        stream_.handle = new_stream();
        void* fault = nullptr;
        check(cudaHostAlloc(&fault, sizeof(Fault), cudaHostAllocMapped), "pinning memory");
        stream_.fault = new (fault) Fault;
    }

    [[nodiscard]] const Stream& stream() const { return stream_; }

    [[nodiscard]] std::map<std::string, std::string> describe() const override {
        std::map<std::string, std::string> facts = card_->facts;
        if (blas_) {
            facts["cublas"] = blas_->version();
        }
        return facts;
    }

    std::shared_ptr<std::byte> allocate(size_t bytes) override {
        void* block = nullptr;
        if (!was_allocated(cudaMalloc(&block, std::max<size_t>(bytes, 1)))) {
            return nullptr;
        }
        peak_bytes_ = std::max(peak_bytes_, bytes_ += bytes);
        return {static_cast<std::byte*>(block), [this, bytes](void* freed) {
                    bytes_ -= bytes;
                    defer(cudaStreamSynchronize(stream_.handle));
                    defer(cudaFree(freed));
                }};
    }

    std::shared_ptr<std::byte> allocate_on_host(size_t bytes) override {
        void* block = nullptr;
        if (!was_allocated(
                cudaHostAlloc(&block, std::max<size_t>(bytes, 1), cudaHostAllocDefault))) {
            return nullptr;
        }
        return {static_cast<std::byte*>(block), [this](void* freed) {
                    defer(cudaStreamSynchronize(stream_.handle));
                    defer(cudaFreeHost(freed));
                }};
    }

    [[nodiscard]] size_t peak_bytes() const override { return peak_bytes_; }

    void copy(void* to, const void* from, size_t bytes, Direction direction) override {
        static constexpr std::array kKinds{cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
                                           cudaMemcpyDeviceToDevice};
        if (bytes > 0) {
            check(cudaMemcpyAsync(to, from, bytes, kKinds.at(static_cast<int>(direction)),
                                  stream_.handle),
                  "a copy");
        }
    }

    std::optional<Fault> synchronize() override {
        check(cudaStreamSynchronize(stream_.handle), "the queued work");
        check(std::exchange(deferred_, cudaSuccess), "freeing memory");
        const Fault fault = std::exchange(*stream_.fault, {});
        return fault.size == 0 ? std::nullopt : std::optional(fault);
    }

    std::optional<Task> prepare(const Problem& problem, int index_bits) override {
        const Target target{stream_, index_bits};
        std::optional<Task> task =
            std::visit([&](const auto& which) { return choose(which, target); }, problem);
        if (task) {
            task->name = task->index_bits == 0 ? task->name : "cuda:" + task->name;
            task->run = [run = task->run](const Operands& io) {
                require_aligned(io);
                run(io);
            };
        }
        return task;
    }

private:
    template <typename Own>
    static std::optional<Task> choose(const Own& problem, const Target& target) {
        return task_of(problem, target);
    }
    std::optional<Task> choose(const Product& problem, const Target& /*target*/) {
        return has(problem.operands) ? std::optional(multiply(problem)) : std::nullopt;
    }
    std::optional<Task> choose(const Recurrence& problem, const Target& target) {
        return task_of(problem, target, [&](const Product& part) { return multiply(part); });
    }
    std::optional<Task> choose(Convolution problem, const Target& /*target*/) {
        problem.tf32 = problem.tf32 && card_->has_tf32;
        return has(problem.type) ? dnn().task_of(problem) : std::nullopt;
    }
    std::optional<Task> choose(const Pooling& problem, const Target& target) {
        const std::optional<Task> task = dnn().task_of(problem);
        return task ? task : task_of(problem, target);
    }

    [[nodiscard]] bool has(Type type) const { return type != Type::BF16 || card_->has_bf16; }

    // Without TF32 the libraries would take f32 in silence, and the task's name would be untrue.
    Task multiply(Product problem) {
        problem.tf32 = problem.tf32 && card_->has_tf32;
        return blas().task_of(problem);
    }

    // Each library starts when it is first needed, since that takes time and memory.
    Blas& blas() { return blas_ ? *blas_ : blas_.emplace(stream_, *this); }
    Dnn& dnn() { return dnn_ ? *dnn_ : dnn_.emplace(stream_); }

    static bool was_allocated(cudaError_t status) {
        if (status == cudaErrorMemoryAllocation) {
            cudaGetLastError();  // or a library would take it for its own
            return false;
        }
        check(status, "allocating memory");
        return true;
    }

    // A deleter cannot throw.
    void defer(cudaError_t status) { deferred_ = deferred_ == cudaSuccess ? status : deferred_; }

    const Card* card_ = &card();
    Stream stream_;
    size_t bytes_ = 0;
    size_t peak_bytes_ = 0;
    cudaError_t deferred_ = cudaSuccess;
    std::optional<Blas> blas_;
    std::optional<Dnn> dnn_;
};

// Never destroyed: at exit, the CUDA runtime may have gone first.
CudaDevice& device() {
    static CudaDevice& only = *new CudaDevice;
    return only;
}

}  // namespace

Device& opened_device() {
    return device();
}

const Stream& device_stream() {
    return device().stream();
}

extern "C" [[gnu::visibility("default")]] Device* opscope_cuda_device() {
    return &device();
}

}  // namespace opscope::gpu

// The first CUDA device: its memory, its stream, and which library or kernel takes a problem.
#include <algorithm>
#include <utility>

#include "engine/cuda/library/blas.h"
#include "engine/cuda/library/dnn.h"
#include "engine/cuda/library/kernels.h"

namespace opscope::gpu {
namespace {

void require_device() {
    int count = 0;  // which a missing driver leaves as it is
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
        throw std::runtime_error(
            "there is an NVIDIA driver, but no CUDA device; check `nvidia-smi` and "
            "CUDA_VISIBLE_DEVICES");
    }
    if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
        int driver = 0;
        if (status == cudaErrorStubLibrary || cudaDriverGetVersion(&driver) != cudaSuccess ||
            driver == 0) {
            throw std::runtime_error("there is no NVIDIA driver; install one for CUDA " +
                                     version_text(CUDART_VERSION, 1000, 10));
        }
        throw std::runtime_error("the NVIDIA driver is for CUDA " + version_text(driver, 1000, 10) +
                                 "; install one for " + version_text(CUDART_VERSION, 1000, 10));
    }
    check(status, "looking for a device");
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
        require_device();
        check(cudaGetDeviceProperties(&properties_, 0), "describing the device");
        stream_.multiprocessors = properties_.multiProcessorCount;
        check(cudaStreamCreateWithFlags(&stream_.handle, cudaStreamNonBlocking), "making a stream");
        void* fault = nullptr;
        check(cudaHostAlloc(&fault, sizeof(Fault), cudaHostAllocMapped), "pinning memory");
        stream_.fault = new (fault) Fault;
    }

    [[nodiscard]] const Stream& stream() const { return stream_; }

    [[nodiscard]] std::map<std::string, std::string> describe() const override {
        int driver = 0;
        int runtime = 0;
        check(cudaDriverGetVersion(&driver), "telling the driver's version");
        check(cudaRuntimeGetVersion(&runtime), "telling its version");
        std::map<std::string, std::string> facts{
            {"gpu", std::string(properties_.name) + ", sm_" +
                        std::to_string(properties_.major * 10 + properties_.minor) + ", " +
                        std::to_string(properties_.totalGlobalMem >> 20U) + " MiB"},
            {"cuda", version_text(runtime, 1000, 10)},
            {"cuda driver", version_text(driver, 1000, 10)},
            {"cudnn", version_text(cudnnGetVersion(), 10000, 100)}};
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
        return blas().task_of(problem);
    }
    std::optional<Task> choose(const Recurrence& problem, const Target& target) {
        return task_of(problem, target, [&](const Product& part) { return blas().task_of(part); });
    }
    std::optional<Task> choose(const Convolution& problem, const Target& /*target*/) {
        return dnn().task_of(problem);
    }
    std::optional<Task> choose(const Pooling& problem, const Target& target) {
        const std::optional<Task> task = dnn().task_of(problem);
        return task ? task : task_of(problem, target);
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

    cudaDeviceProp properties_{};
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

const Stream& device_stream() {
    return device().stream();
}

extern "C" [[gnu::visibility("default")]] Device* opscope_cuda_device() {
    return &device();
}

}  // namespace opscope::gpu

// A stand-in for the CUDA runtime and cuBLAS, under ONNX Runtime's real CUDA provider. Kernels do nothing.
#include <driver_types.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// Tests set these faults, and read the count.
long capacity = 1L << 40, synchronise_error;
atomic_long device_bytes;

static int setting(const char *name, int fallback) { return getenv(name) ? atoi(getenv(name)) : fallback; }
static int new_handle(void **handle) { *handle = malloc(1); return 0; }

int cudaSetDevice(int device) {
    return setting("STAND_IN_DRIVER", 13000) < 13000 ? cudaErrorInsufficientDriver : setting("STAND_IN_START_ERROR", 0);
}
int cudaGetDevice(int *device) { *device = 0; return 0; }
int cudaGetDeviceCount(int *count) { *count = 1; return 0; }
int cudaDriverGetVersion(int *version) { *version = setting("STAND_IN_DRIVER", 13000); return 0; }
int cudaRuntimeGetVersion(int *version) { *version = 13000; return 0; }

const char *cudaGetErrorString(int error) {
    switch (error) {
        case cudaErrorMemoryAllocation: return "out of memory";
        case cudaErrorInsufficientDriver: return "CUDA driver version is insufficient for CUDA runtime version";
        case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
        default: return "stand-in error";
    }
}
const char *cudaGetErrorName(int error) { return "standInError"; }

int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    int capability = setting("STAND_IN_CAPABILITY", 86);
    *properties = (struct cudaDeviceProp){
        .major = capability / 10, .minor = capability % 10, .totalGlobalMem = 8L << 30,
        .multiProcessorCount = 48, .warpSize = 32, .sharedMemPerBlock = 48 << 10,
        .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 1536,
        .maxThreadsDim = {1024, 1024, 64}, .maxGridSize = {0x7FFFFFFF, 0xFFFF, 0xFFFF},
    };
    return 0;
}

int cudaMemGetInfo(size_t *available, size_t *total) { *available = *total = 8L << 30; return 0; }
int cudaMallocHost(void **block, size_t size) { return posix_memalign(block, 256, size); }
int cudaFreeHost(void *block) { free(block); return 0; }
int cudaMalloc(void **block, size_t size) {
    if (device_bytes + (long)size > capacity || posix_memalign(block, 256, size)) return cudaErrorMemoryAllocation;
    device_bytes += malloc_usable_size(*block);
    return 0;
}
int cudaFree(void *block) { device_bytes -= malloc_usable_size(block); return cudaFreeHost(block); }
int cudaMemcpy(void *to, const void *from, size_t size) { memmove(to, from, size); return 0; }
int cudaMemcpyAsync(void *to, const void *from, size_t size) { return cudaMemcpy(to, from, size); }

int cudaStreamSynchronize(void *stream) { return synchronise_error; }
int cudaStreamIsCapturing(void *stream, int *status) { *status = cudaStreamCaptureStatusNone; return 0; }
int cudaStreamCreateWithFlags(void **stream) { return new_handle(stream); }
int cudaEventCreateWithFlags(void **event) { return new_handle(event); }
int cublasCreate_v2(void **handle) { return new_handle(handle); }
int cublasLtCreate(void **handle) { return new_handle(handle); }

void *__cudaRegisterFatBinary(void *binary) { return binary; }
int __cudaGetKernel(void **kernel, void *function) { *kernel = function; return 0; }

// A stand-in for NVIDIA's driver. Device memory is host memory, and no kernel runs.
// It is strict where a real device fails rarely or silently: every call needs a current context, an asynchronous copy
// needs pinned memory and must fit, and queued work happens only when its stream is synchronised.
#include <cuda.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Tests set these faults...
long capacity = 1L << 40, synchronise_error;
// ...and read these counts.
atomic_long retained, pushed, streams, blocks, allocations, device_bytes;

static _Thread_local int depth;
#define NEEDS_CONTEXT if (!depth) return CUDA_ERROR_INVALID_CONTEXT

static int setting(const char *name, int fallback) { return getenv(name) ? atoi(getenv(name)) : fallback; }

CUresult cuInit(unsigned flags) { return setting("STAND_IN_INIT_ERROR", 0); }
CUresult cuDriverGetVersion(int *version) { *version = setting("STAND_IN_DRIVER", 13000); return 0; }
CUresult cuDeviceGetCount(int *count) { *count = 1; return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = 0; return ordinal ? CUDA_ERROR_INVALID_DEVICE : 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { snprintf(name, size, "Stand-in GPU"); return 0; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    int capability = setting("STAND_IN_CAPABILITY", 86);
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? capability / 10
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? capability % 10 : 1;
    return 0;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_OUT_OF_MEMORY     ? "out of memory"
            : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered" : "stand-in error";
    return 0;
}

// Contexts

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    if (setting("STAND_IN_START_ERROR", 0)) return setting("STAND_IN_START_ERROR", 0);
    *context = (CUcontext)&retained;
    retained++;
    return 0;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { retained--; return 0; }
CUresult cuCtxPushCurrent(CUcontext context) { depth++, pushed++; return 0; }
CUresult cuCtxPopCurrent(CUcontext *context) {
    NEEDS_CONTEXT;
    depth--, pushed--;
    if (context) *context = (CUcontext)&retained;
    return 0;
}
CUresult cuCtxGetCurrent(CUcontext *context) { *context = depth ? (CUcontext)&retained : NULL; return 0; }

// Memory. A header before each block holds its kind and size.

enum { ALIGNMENT = 256, DEVICE = 0xDE71CE, PINNED = 0x9144ED };
typedef struct { long kind, size; } Header;
static Header *header(const void *block) { return (Header *)((char *)block - ALIGNMENT); }
static int holds(const void *block, long kind, long size) {
    return header(block)->kind == kind && header(block)->size >= size;
}

static CUresult allocate(void **block, long kind, long size) {
    NEEDS_CONTEXT;
    if (kind == DEVICE && device_bytes + size > capacity) return CUDA_ERROR_OUT_OF_MEMORY;
    char *start = aligned_alloc(ALIGNMENT, (size / ALIGNMENT + 2) * ALIGNMENT);
    *(Header *)start = (Header){kind, size};
    *block = memset(start + ALIGNMENT, 0xFF, size);  // NaN, if it is read before it is written
    blocks++, allocations++, device_bytes += kind == DEVICE ? size : 0;
    return 0;
}

static CUresult release(void *block) {
    NEEDS_CONTEXT;
    blocks--, device_bytes -= header(block)->kind == DEVICE ? header(block)->size : 0;
    free(header(block));
    return synchronise_error;  // Such errors are sticky.
}

CUresult cuMemAlloc(CUdeviceptr *block, size_t size) { return allocate((void **)block, DEVICE, size); }
CUresult cuMemHostAlloc(void **block, size_t size, unsigned flags) { return allocate(block, PINNED, size); }
CUresult cuMemFree(CUdeviceptr block) { return release((void *)block); }
CUresult cuMemFreeHost(void *block) { return release(block); }

// Streams

typedef struct { void *to; const void *from; size_t size; CUhostFn function; } Work;
struct CUstream_st { int count; Work queue[16]; };

static CUresult enqueue(CUstream stream, Work work) {
    NEEDS_CONTEXT;
    stream->queue[stream->count++] = work;
    return 0;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    NEEDS_CONTEXT;
    *stream = calloc(1, sizeof **stream);
    streams++;
    return 0;
}
CUresult cuStreamDestroy(CUstream stream) { NEEDS_CONTEXT; free(stream), streams--; return 0; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    if (!holds((void *)to, DEVICE, size) || !holds(from, PINNED, size)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, (Work){(void *)to, from, size});
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    if (!holds(to, PINNED, size) || !holds((void *)from, DEVICE, size)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, (Work){to, (void *)from, size});
}
// The stand-in engine queues its work through this.
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    return enqueue(stream, (Work){.to = data, .function = function});
}

CUresult cuStreamSynchronize(CUstream stream) {
    NEEDS_CONTEXT;
    for (Work *work = stream->queue; work < stream->queue + stream->count; work++) {
        if (work->function) work->function(work->to);
        else memcpy(work->to, work->from, work->size);
    }
    stream->count = 0;
    return synchronise_error;
}

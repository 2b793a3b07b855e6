// A stand-in for cuDNN. It offers each convolution an engine with tensor cores and one without, and runs neither.
#include <stdint.h>
#include <stdlib.h>

// Tests read how often each engine was planned.
long tensor_core_plans, plain_plans;

// From cudnn_graph.h.
enum {
    HEURISTIC_RESULTS = 202, CONFIG_ENGINE = 300, CONFIG_WORKSPACE = 303, CONFIG_SHARED_MEMORY = 304,
    PLAN_CONFIG = 401, PLAN_WORKSPACE = 402, GRAPH_ENGINE_COUNT = 802, ENGINE_INDEX = 1301, ENGINE_NOTES = 1303,
    NOTE_TENSOR_CORE = 0,
};
enum { WITH_TENSOR_CORES, PLAIN, ENGINES };
typedef struct { int engine; } Descriptor;

static int create(Descriptor **descriptor) { *descriptor = calloc(1, sizeof **descriptor); return 0; }
int cudnnCreate(Descriptor **handle) { return create(handle); }
int cudnnCreateTensorDescriptor(Descriptor **tensor) { return create(tensor); }
int cudnnCreatePoolingDescriptor(Descriptor **pooling) { return create(pooling); }
int cudnnBackendCreateDescriptor(int kind, Descriptor **descriptor) { return create(descriptor); }

size_t cudnnGetVersion(void) { return 92400; }
const char *cudnnGetErrorString(int status) { return "stand-in error"; }
void cudnnGetLastErrorString(char *message, size_t size) { message[0] = '\0'; }

int cudnnBackendSetAttribute(Descriptor *self, int attribute, int type, int64_t count, Descriptor **values) {
    if (attribute == PLAN_CONFIG) {
        self->engine = values[0]->engine;
        ++*(self->engine == WITH_TENSOR_CORES ? &tensor_core_plans : &plain_plans);
    }
    return 0;
}

// Fills up to `room` values, and returns how many there are.
static int64_t read_attribute(Descriptor *self, int attribute, int64_t room, void *values) {
    Descriptor **descriptors = values;
    switch (attribute) {
        case HEURISTIC_RESULTS:
            for (int engine = 0; engine < ENGINES && engine < room; engine++) descriptors[engine]->engine = engine;
            return ENGINES;
        case ENGINE_NOTES:
            if (self->engine != WITH_TENSOR_CORES) return 0;
            if (room) *(int32_t *)values = NOTE_TENSOR_CORE;
            return 1;
        case CONFIG_ENGINE: if (room) descriptors[0]->engine = self->engine; return 1;
        case ENGINE_INDEX: if (room) *(int64_t *)values = self->engine; return 1;
        case GRAPH_ENGINE_COUNT: if (room) *(int64_t *)values = ENGINES; return 1;
        case CONFIG_WORKSPACE: case PLAN_WORKSPACE: if (room) *(int64_t *)values = 0; return 1;
        case CONFIG_SHARED_MEMORY: if (room) *(int32_t *)values = 0; return 1;
        default: return 0;
    }
}

int cudnnBackendGetAttribute(Descriptor *self, int attribute, int type, int64_t room, int64_t *count, void *values) {
    int64_t found = read_attribute(self, attribute, values ? room : 0, values);
    if (count) *count = found;
    return 0;
}

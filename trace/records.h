/* The records of a trace, decoded. Numbers here are the format: add to them, never renumber.
 *
 * A definition gets the next id of its type, from 1; 0 means "none". Every field is an unsigned integer,
 * and text is the id of a string. */
#pragma once

#include "base/host_sample.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    MT_STRING = 1,
    MT_PROPERTY,
    MT_DEVICE,
    MT_LIBRARY,
    MT_FUNCTION,
    MT_PYTHON_FRAME,
    MT_NATIVE_FRAME,
    MT_MODULE,
    MT_MODULE_NAME,
    MT_SHAPE,
    MT_CONTEXT,
    MT_OWNER,
    MT_HOLDER,
    MT_DEFINITIONS_END,

    MT_FIRST_EVENT = 64,
    MT_BLOCK_ALLOC = MT_FIRST_EVENT,
    MT_BLOCK_FREE,
    MT_CUDA_ALLOC,
    MT_CUDA_FREE,
    MT_RESERVED,
    MT_OOM,
    MT_UPLOAD,
    MT_MARK,
    MT_RANGE_BEGIN,
    MT_RANGE_END,
    MT_LABEL,
    MT_PARAMETERS,
    MT_END,
    MT_MAP,
    MT_UNMAP,
    MT_POOL_RESERVED,
    MT_SAMPLE,
    MT_FAILED_CALL,
    MT_HOST_ALLOC,
    MT_HOST_FREE,
    MT_HOST_ORIGIN,
    MT_HOST_PINNED,
    MT_HOST_PROCESS,
    MT_HOST_SAMPLE,
    MT_HOST_HEAP,
    MT_HEARTBEAT,
    MT_GAP_BEGIN,
    MT_GAP_TOTALS,
    MT_GAP_END,
    MT_PENDING,
    MT_PENDING_END,
    MT_SEARCH,
    MT_HELD,
    MT_EVENTS_END,
} mt_record_type;

typedef enum {
    MT_MARK_BACKWARD_BEGIN = 1,
    MT_MARK_BACKWARD_END,
    MT_MARK_MODULE_CALL,   /* the next allocation is the first of an outermost module call */
    MT_MARK_EVAL_MODE,     /* the module of that call is in eval mode */
    MT_MARK_LABELS,        /* the labels that follow are one complete walk */
    MT_MARK_SHUTDOWN,      /* the script is over, and the interpreter is about to free everything */
    MT_MARK_CAPTURE_BEGIN, /* of a CUDA graph */
    MT_MARK_CAPTURE_END,
    MT_MARK_ATTACHED,         /* all that was live at an attach has been restated */
    MT_MARK_DETACHED,         /* the trace ends here, and the job goes on */
    MT_MARK_GPU_BEGINS,       /* in a trace that began on the host; its open ranges are said again */
    MT_MARK_HOST_MODULE_CALL, /* a module call, known from a tensor on the host */
    MT_MARK_BENCHMARKED,      /* the block just freed was the workspace in which cuDNN's engines were timed */
    MT_MARK_BOOKMARK,         /* a block of the Python API begins, which is known by this mark's time */
    MT_MARK_OOMS_CAUGHT,      /* such a block has ended, and not by an OOM */
} mt_mark;

/* What a CUDA allocation is. */
typedef enum {
    MT_MEMORY_DEVICE,
    MT_MEMORY_MANAGED,
    MT_MEMORY_PINNED, /* on the host */
    MT_MEMORY_ARRAY,
    MT_MEMORY_POOLED,   /* stream-ordered */
    MT_MEMORY_PHYSICAL, /* of the virtual memory calls; its address is only a name, for its mappings */
    MT_MEMORY_IMPORTED, /* another process's; its size may be unknown, and so 0 */
    MT_MEMORY_ASLEEP,   /* a pool's segment, for as long as it is unmapped behind PyTorch's back */
    MT_MEMORY_KINDS,
} mt_memory_kind;

/* Whether nvidia-smi counts it for this process. */
static inline bool mt_is_on_card(mt_memory_kind kind) {
    return kind != MT_MEMORY_MANAGED && kind != MT_MEMORY_PINNED && kind != MT_MEMORY_IMPORTED &&
           kind != MT_MEMORY_ASLEEP;
}

/* What a block on the host is. */
typedef enum {
    MT_HOST_PRIVATE,
    MT_HOST_SHARED,
    MT_HOST_PINNED_BLOCK,
    MT_HOST_FILE, /* mapped, so in the page cache until it is written to */
    MT_HOST_KINDS,
} mt_host_kind;

/* Why a sample lacks the process's own figure. */
typedef enum {
    MT_SAMPLE_WHOLE,
    MT_SAMPLE_NO_NVML,
    MT_SAMPLE_NO_DEVICE,
    MT_SAMPLE_NO_PERMISSION,
    MT_SAMPLE_NO_PROCESS_FIGURE,
    MT_SAMPLE_FOREIGN_PIDS,
    MT_MISSING_REASONS,
} mt_missing_reason;

/* The values of the property "cupti": whether the driver's calls were seen, or why not. */
#define MT_CUPTI_ON "on"
#define MT_CUPTI_OFF "off"
#define MT_CUPTI_NOT_CALLED "not_called"
#define MT_CUPTI_MISSING "missing"
#define MT_CUPTI_TAKEN "taken"
#define MT_CUPTI_REFUSED "refused"
#define MT_CUPTI_UNSUPPORTED "unsupported"
#define MT_CUPTI_GAVE_WAY "gave_way"

/* A property: new stacks, shapes and names are left out from some point on, to stay under the size limit. */
#define MT_DEFINITIONS_FULL "definitions_full"

/* A property: this process removed some ended workers' traces, to stay under the size limit. */
#define MT_WORKERS_REMOVED "workers_removed"

/* A property, and its values: the mode of modules that have gradient_checkpointing set, at a backward pass.
 */
#define MT_ASKS_FOR_CHECKPOINTS "asks_for_checkpoints"
#define MT_ASKS_IN_TRAINING "training"
#define MT_ASKS_IN_EVAL "eval"

/* Properties: this and a file that IPython made up, with the number of its cell. */
#define MT_CELL_PREFIX "cell:"

/* The values of the property "attached": whether the tensors that were live then are in the trace. */
#define MT_OLDER_LISTED "listed"
#define MT_OLDER_UNLISTED "unlisted"

/* A property, and its value: the trace is of one block of the Python API, which attached to its own process.
 */
#define MT_RECORDED_BY "recorded_by"
#define MT_BY_PYTHON "python"

/* A property of a trace that was made from a PyTorch snapshot, and its values: how much history that had. */
#define MT_SNAPSHOT "snapshot"
#define MT_HISTORY_NONE "none"
#define MT_HISTORY_PARTIAL "partial"
#define MT_HISTORY_WHOLE "whole"

/* A property, and its values: how that history disagrees with the snapshot's own blocks. */
#define MT_SNAPSHOT_DOUBT "snapshot_doubt"
#define MT_DOUBT_OF_ENTRIES "entries"
#define MT_DOUBT_OF_SIZES "sizes"

/* A property: whose allocator made the tensors. A trace that has such tensors and lacks it is PyTorch's. */
#define MT_ALLOCATOR_OF "allocator_of"
#define MT_OF_PYTORCH "pytorch"

/* A property, and its values: what the job gave an allocator of its own to. */
#define MT_PLUGGED_INTO "plugged_into"
#define MT_PLUGGED_INTO_PYTORCH "pytorch"
#define MT_PLUGGED_INTO_POOL "pool"

/* What the job found a tensor to be. */
typedef enum {
    MT_LABEL_MASTER_WEIGHT = 1,
    MT_LABEL_OPTIMIZER_STATE,
    MT_LABEL_GRADIENT,
    MT_LABEL_TRAINABLE_WEIGHT,
    MT_LABEL_FROZEN_WEIGHT,
    MT_LABEL_BUFFER,
    MT_LABEL_MODULE_ARGUMENT,
    MT_LABEL_COMMUNICATION,
    MT_LABEL_KV_CACHE,
    MT_LABELS_END,
} mt_label_kind;

/* Why the job's objects were searched for what holds its tensors. */
typedef enum {
    MT_SEARCH_FOR_GROWTH,
    MT_SEARCH_AT_PEAK,
    MT_SEARCH_AT_OOM,
    MT_SEARCH_AT_EXIT,
    MT_SEARCH_REASONS,
} mt_search_reason;

typedef enum {
    MT_HELD_BY_UNKNOWN, /* the search did not reach it */
    MT_HELD_BY_VARIABLE,
    MT_HELD_BY_GRAPH, /* an autograd node saved it, and no name leads to it but through that graph */
    MT_HELD_BY_EXCEPTION,
    MT_HELD_BY_CYCLE, /* nothing but the garbage collector can free it */
    MT_HELD_BY_NATIVE,
    MT_HOLDER_KINDS,
} mt_holder_kind;

/* What a holder's path passes through, since each has its own cure. */
enum {
    MT_THROUGH_COLLECTION = 1,      /* a list, deque, set or dictionary that is not an object's attributes */
    MT_THROUGH_FUNCTION_CACHE = 2,  /* functools.lru_cache or functools.cache */
    MT_THROUGH_NOTEBOOK_OUTPUT = 4, /* Out[3], _ and the like */
    MT_THROUGH_MODULE = 8,          /* a torch.nn.Module */
    MT_THROUGH_OPTIMIZER = 16,
    MT_THROUGH_HOOK = 32,
    MT_THROUGH_CLOSURE = 64,
    MT_THROUGH_GRADIENT = 128, /* a tensor's .grad */
    MT_THROUGH_HANDLER = 256,  /* the exception that an except block is handling */
    MT_THROUGH_BOUNDED = 512,  /* a deque with a maxlen */
};

/* A label's flags. */
enum {
    MT_LABEL_UNOPTIMIZED = 1, /* the parameter requires a gradient, but no optimizer has it */
};

enum {
    MT_CONTEXT_ALLOCATOR = 1, /* a request to PyTorch's allocator, not to CUDA */
    MT_CONTEXT_GRAD_ENABLED = 2,
    MT_CONTEXT_IN_BACKWARD = 4,
    MT_CONTEXT_BEFORE_ATTACH = 8, /* so it has no stacks; if not a tensor, it is the allocator's segment */
    MT_CONTEXT_SEGMENT = 16, /* of a CUDA allocation that was found to hold a pluggable allocator's tensors */
    MT_CONTEXT_IN_POOL = 32, /* a private one */
    MT_CONTEXT_IN_CAPTURE = 64, /* of a CUDA graph */
    MT_CONTEXT_WORKSPACE = 128, /* cuBLAS's, in a snapshot that has no native stack to show it */
};

enum {
    MT_MAX_STRING = 4096,
    MT_MAX_DIMENSIONS = 16,
    MT_MAX_FIELDS = 2 + MT_MAX_DIMENSIONS,
    MT_MAX_DEVICES = 128,
    MT_HOST_DEVICE = MT_MAX_DEVICES - 1, /* in a context or a count of parameters */
};

/* A reader refuses a trace that goes past these, and a recorder stays within them. */
enum {
    MT_MAX_DEFINITIONS = 1 << 22, /* of each type */
    MT_MAX_FUNCTIONS = 256,
    MT_MAX_STACK_DEPTH = 1024,
    MT_MAX_LIVE_BLOCKS = 1 << 23, /* a job could pass this one, with 2 GiB of tensors' headers */
};

/* No device has 256 TiB, and the bound keeps sums from overflowing. */
#define MT_MAX_SIZE (UINT64_C(1) << 48)

#define MT_RANGE_OPTIMIZER_PREFIX "Optimizer.step#"

/* The frame by which a DataLoader's worker is known. */
#define MT_LOADER_FUNCTION "_worker_loop"
#define MT_LOADER_FILE "/utils/data/_utils/worker.py"

typedef struct {
    uint64_t key, value;
} mt_property_pair;

typedef struct {
    uint64_t index, capacity, name, uuid;
} mt_device;

typedef struct {
    uint64_t path, build_id;
    uint64_t function; /* a snapshot names its native frames, so each function has a library of its own */
} mt_library;

/* A native function that analysis must recognise even where the library is not at hand. */
typedef struct {
    uint64_t library, offset, size, name;
} mt_function;

/* Frames form a prefix tree, so a stack is the id of its innermost frame. */
typedef struct {
    uint64_t caller, file, function, line;
} mt_python_frame;

typedef struct {
    uint64_t caller, library, offset; /* of the return address, from the library's load bias */
} mt_native_frame;

/* The generation tells apart modules that had the same address at different times. */
typedef struct {
    uint64_t class_name, address, generation;
} mt_module;

/* A module's path in its model. A later name replaces an earlier one. */
typedef struct {
    uint64_t module, name;
} mt_module_name;

typedef struct {
    uint64_t dtype, dimensions, size[MT_MAX_DIMENSIONS];
} mt_shape;

/* Everything about an allocation that tends to repeat at each step. */
typedef struct {
    uint64_t device, thread, flags;
    uint64_t python;          /* in a backward pass, only the frames entered since it began */
    uint64_t backward_caller; /* the stack that called the outermost backward pass */
    uint64_t native;
    uint64_t module, outermost_module;
} mt_context;

/* The stream and the pool whose requests alone may use a segment. The makers are contexts, or 0. */
typedef struct {
    uint64_t device, stream, stream_maker;
    uint64_t round;   /* equal for streams that were made with no CUDA allocation in between */
    uint64_t pool[2]; /* PyTorch's id of a private pool; both 0 for the ordinary one */
    uint64_t pool_maker;
} mt_segment_owner;

/* A path of references from a variable to a tensor. */
typedef struct {
    uint64_t path, variable_length; /* the path begins with its variable, if it has one */
    uint64_t kind, through;
    uint64_t file, function, line; /* where the variable is */
    uint64_t running; /* for a path through the latest exception: the holder before that was raised */
    uint64_t
        collector; /* the class, with its module, of the first object on the path that has a collection */
    uint64_t length, maxlen; /* of the first deque on the path that has a maxlen */
} mt_holder_path;

/* A gap is a stretch that was left out to keep a trace small. Between its begin and its end are only the
 * records that matter outside it, and then its totals for each device. */
typedef struct {
    uint64_t device;
    uint64_t peak, allocated, reserved; /* allocated is at its end, and reserved is the highest */
    uint64_t allocations, digest;
} mt_gap_totals;

/* How far the job got in a gap, by each of the three things that steps are counted by. */
typedef struct {
    uint64_t updates, backwards, calls;
    uint64_t is_after_update, is_after_backward; /* no work had begun since, when it ended */
} mt_step_counts;

/* An allocation's share of a device's digest, which is their sum. The ordinal makes the order count. */
static inline uint32_t mt_digest_of(uint64_t ordinal, uint64_t size) {
    uint64_t mixed = (size ^ ordinal * UINT64_C(0x9e3779b97f4a7c15)) * UINT64_C(0xbf58476d1ce4e5b9);
    return (uint32_t)((mixed ^ mixed >> 31) * UINT64_C(0x94d049bb133111eb) >> 32);
}

typedef struct {
    mt_record_type type;
    uint64_t time; /* events only: microseconds since recording began */
    union {
        uint64_t field[MT_MAX_FIELDS];

        struct {
            const char *bytes; /* not terminated */
            uint64_t length;
        } string;
        mt_property_pair property;
        mt_device device;
        mt_library library;
        mt_function function;
        mt_python_frame python_frame;
        mt_native_frame native_frame;
        mt_module module;
        mt_module_name module_name;
        mt_shape shape;
        mt_context context;
        mt_segment_owner owner;
        mt_holder_path holder;

        struct {
            uint64_t address, size, context, shape;
            uint64_t restated; /* not new: it was live before an attach */
            uint64_t kind;     /* of a CUDA allocation, or a block on the host */
            union {
                uint64_t owner; /* of a segment */
                uint64_t creator;
            };
            uint64_t serial; /* with the creator, names the shared block that this is, or copies */
            uint64_t asked;  /* of a pinned block; 0 if unknown */
        } alloc;             /* an origin too, which says what a new shared or pinned block was for */
        struct {
            uint64_t address, size, kind, is_collected;
        } host_free;
        struct {
            uint64_t free_bytes; /* that malloc keeps */
        } heap;
        struct {
            uint64_t in_anonymous, in_shared, elsewhere;
        } pinned; /* all of this process's, by where the kernel counts it */
        struct {
            uint64_t pid, parent, name, private_bytes; /* with no name, it is gone */
        } process;
        mt_host_sample host;
        mt_gap_totals gap_totals;
        mt_step_counts gap_counts;
        struct {
            uint64_t address, size, allocation;
        } map;
        struct {
            uint64_t address;
            uint64_t is_collected; /* by Python's garbage collector; only of an allocator's block */
        } free;
        struct {
            uint64_t address;
        } upload, unmap;
        struct {
            uint64_t address, size;
        } pending; /* a freed block that waits on other streams */
        struct {
            uint64_t device, bytes;
        } reserved; /* by PyTorch's allocator, or by CUDA's pools */
        struct {
            uint64_t device, why_missing;
            uint64_t process, used, free; /* the last two are the whole card's; both 0 if unknown */
        } sample;
        struct {
            uint64_t call, error, size, context;
        } failed_call;
        struct {
            uint64_t size, context, shape, owner;
        } oom;
        struct {
            uint64_t kind;
        } mark;
        struct {
            uint64_t name, thread; /* thread 0: it covers the whole process */
            uint64_t track;        /* 0 for record_function. An NVTX end, unnamed, closes its track's last. */
        } range;
        struct {
            uint64_t address, offset, size, kind, module, shape; /* a tensor within the block at address */
            uint64_t is_on_host, flags;
        } label;
        struct {
            uint64_t reason, is_before_backward, was_cut_short;
        } search; /* what it found follows */
        struct {
            uint64_t address, holder, saved_by, is_in_use;
            uint64_t unviewed; /* the bytes of the storage that no tensor on the path covers */
        } held;
        struct {
            uint64_t device, trainable, frozen;
            uint64_t offloaded; /* of the main model, those that are on no GPU */
        } parameters;
        struct {
            uint64_t status;
        } end;
    };
} mt_record;

static inline bool mt_is_about_host(mt_record_type type) {
    return type >= MT_HOST_ALLOC && type <= MT_HEARTBEAT;
}

/* A timer or a budget decides where these come among the other events. */
static inline bool mt_is_measurement(mt_record_type type) {
    return type == MT_POOL_RESERVED || type == MT_SAMPLE ||
           (type >= MT_HOST_PINNED && type <= MT_HEARTBEAT) || type == MT_SEARCH || type == MT_HELD;
}

/* Whether a CUDA allocation is a tensor. In a program without PyTorch's allocator, nearly all are. */
static inline bool mt_stands_for_tensor(bool uses_allocator, bool is_of_allocator, uint64_t kind) {
    return uses_allocator ? is_of_allocator : kind != MT_MEMORY_PINNED && kind != MT_MEMORY_IMPORTED;
}

static inline bool mt_is_event(mt_record_type type) {
    return type >= MT_FIRST_EVENT;
}

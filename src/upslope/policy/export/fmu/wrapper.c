/* An FMI 2.0 co-simulation interface around policy.c. Each fmi2DoStep is one decision. */

#include <math.h>
#include <string.h>

#include "fmi2Functions.h"

/* The value references are those of the inputs, the mask's flags and the outputs, in that order. */
#define GUID "@GUID@"
#define INPUTS @INPUTS@
#define FLAGS @FLAGS@
#define OUTPUTS @OUTPUTS@
#define HAS_MEMORY @MEMORY@

#include "policy.c"

/* For each input, its count of options if it is a category, and otherwise 0; and its first option. */
static const long option_counts[INPUTS] = {@COUNTS@};
static const long option_starts[INPUTS] = {@FIRSTS@};

typedef struct {
    fmi2CallbackFunctions functions;
    char *name;
    double values[INPUTS + FLAGS + OUTPUTS];
    int is_stale; /* whether an input was set since the outputs were computed */
    float obs[POLICY_OBS_SIZE];
#if HAS_MEMORY
    policy_state state, trial;
#endif
} Controller;

static fmi2Status fail(const Controller *self, const char *why)
{
    if (self->functions.logger)
        self->functions.logger(self->functions.componentEnvironment, self->name, fmi2Error, "logStatusError", why);
    return fmi2Error;
}

/* Only a decision that is kept moves the policy's memory, so the outputs may be read at any time. */
static fmi2Status decide(Controller *self, int kept)
{
    @KIND@ action[OUTPUTS];
    long at = 0;
    for (long i = 0; i < INPUTS; i++) {
        double option = self->values[i] - (double)option_starts[i];
        if (!option_counts[i])
            self->obs[at++] = (float)self->values[i];
        else if (!(option >= 0 && option < (double)option_counts[i]))
            return fail(self, "An input is not one of its categories.");
        for (long j = 0; j < option_counts[i]; j++)
            self->obs[at++] = (long)option == j ? 1.0f : 0.0f;
    }
#if FLAGS
    unsigned char mask[FLAGS];
    for (long i = 0; i < FLAGS; i++)
        mask[i] = self->values[INPUTS + i] > 0;
#endif
#if HAS_MEMORY
    self->trial = self->state;
    policy_state *state = kept ? &self->state : &self->trial;
#endif
    (void)kept;
    if (policy_act(@ARGUMENTS@))
        return fail(self, "There is no action: a number is not finite, or the mask allows nothing.");
    for (long i = 0; i < OUTPUTS; i++)
        self->values[INPUTS + FLAGS + i] = (double)action[i];
    self->is_stale = 0;
    return fmi2OK;
}

static fmi2Status get(Controller *self, fmi2ValueReference reference, double *value)
{
    *value = 0;
    if (reference >= INPUTS + FLAGS + OUTPUTS)
        return fail(self, "There is no such value reference.");
    if (reference >= INPUTS + FLAGS && self->is_stale && decide(self, 0) != fmi2OK)
        return fmi2Error;
    *value = self->values[reference];
    return fmi2OK;
}

static fmi2Status set(Controller *self, fmi2ValueReference reference, double value)
{
    if (reference >= INPUTS + FLAGS)
        return fail(self, "Only an input can be set.");
    self->values[reference] = value;
    self->is_stale = 1;
    return fmi2OK;
}

#define ACCESSORS(Type, rounded)                                                                           \
    fmi2Status fmi2Get##Type(fmi2Component c, const fmi2ValueReference vr[], size_t n, fmi2##Type value[]) \
    {                                                                                                      \
        for (size_t i = 0; i < n; i++) {                                                                   \
            double x;                                                                                      \
            if (get(c, vr[i], &x) != fmi2OK)                                                               \
                return fmi2Error;                                                                          \
            value[i] = (fmi2##Type)rounded(x);                                                             \
        }                                                                                                  \
        return fmi2OK;                                                                                     \
    }                                                                                                      \
    fmi2Status fmi2Set##Type(fmi2Component c, const fmi2ValueReference vr[], size_t n, const fmi2##Type value[]) \
    {                                                                                                      \
        for (size_t i = 0; i < n; i++)                                                                     \
            if (set(c, vr[i], value[i]) != fmi2OK)                                                         \
                return fmi2Error;                                                                          \
        return fmi2OK;                                                                                     \
    }

ACCESSORS(Real, +)
ACCESSORS(Integer, nearbyint)
ACCESSORS(Boolean, nearbyint)

fmi2Status fmi2Reset(fmi2Component c)
{
    Controller *self = c;
    for (long i = 0; i < INPUTS + FLAGS; i++)
        self->values[i] = i < INPUTS ? (double)option_starts[i] : 1;
    self->is_stale = 1;
#if HAS_MEMORY
    policy_reset(&self->state);
#endif
    return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *functions, fmi2Boolean visible, fmi2Boolean logging)
{
    if (!name || !functions || type != fmi2CoSimulation || !guid || strcmp(guid, GUID))
        return NULL;
    Controller *self = calloc(1, sizeof *self + strlen(name) + 1);
    if (self) {
        memcpy(&self->functions, functions, sizeof *functions);
        self->name = strcpy((char *)(self + 1), name);
        fmi2Reset(self);
    }
    return self;
}

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real step, fmi2Boolean final) { return decide(c, 1); }
void fmi2FreeInstance(fmi2Component c) { free(c); }
const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }

#define NOTHING_TO_DO(name, ...) fmi2Status fmi2##name(__VA_ARGS__) { return fmi2OK; }
#define UNSUPPORTED(name, ...) \
    fmi2Status fmi2##name(fmi2Component c, __VA_ARGS__) { return fail(c, "fmi2" #name " is not supported."); }
#define NO_STATUS(name, Type) \
    fmi2Status fmi2##name(fmi2Component c, const fmi2StatusKind kind, Type *value) { return fmi2Discard; }
#define REFERENCES const fmi2ValueReference vr[], size_t n

NOTHING_TO_DO(SetDebugLogging, fmi2Component c, fmi2Boolean on, size_t n, const fmi2String categories[])
NOTHING_TO_DO(SetupExperiment, fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance, fmi2Real start,
              fmi2Boolean has_stop, fmi2Real stop)
NOTHING_TO_DO(EnterInitializationMode, fmi2Component c)
NOTHING_TO_DO(ExitInitializationMode, fmi2Component c)
NOTHING_TO_DO(Terminate, fmi2Component c)
NOTHING_TO_DO(CancelStep, fmi2Component c)
NOTHING_TO_DO(GetString, fmi2Component c, REFERENCES, fmi2String value[])
NOTHING_TO_DO(SetString, fmi2Component c, REFERENCES, const fmi2String value[])
UNSUPPORTED(GetFMUstate, fmi2FMUstate *state)
UNSUPPORTED(SetFMUstate, fmi2FMUstate state)
UNSUPPORTED(FreeFMUstate, fmi2FMUstate *state)
UNSUPPORTED(SerializedFMUstateSize, fmi2FMUstate state, size_t *size)
UNSUPPORTED(SerializeFMUstate, fmi2FMUstate state, fmi2Byte bytes[], size_t size)
UNSUPPORTED(DeSerializeFMUstate, const fmi2Byte bytes[], size_t size, fmi2FMUstate *state)
UNSUPPORTED(GetDirectionalDerivative, REFERENCES, const fmi2ValueReference known[], size_t m, const fmi2Real seed[],
            fmi2Real result[])
UNSUPPORTED(SetRealInputDerivatives, REFERENCES, const fmi2Integer order[], const fmi2Real value[])
UNSUPPORTED(GetRealOutputDerivatives, REFERENCES, const fmi2Integer order[], fmi2Real value[])
NO_STATUS(GetStatus, fmi2Status)
NO_STATUS(GetRealStatus, fmi2Real)
NO_STATUS(GetIntegerStatus, fmi2Integer)
NO_STATUS(GetBooleanStatus, fmi2Boolean)
NO_STATUS(GetStringStatus, fmi2String)

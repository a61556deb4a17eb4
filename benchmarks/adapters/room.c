/* A heated room, for FMI 2 or 3. With GLOBAL, it keeps its state in globals and starts only once.
 * Its reset is refused in FMI 3. In FMI 2 it claims success, and leaves the fan and the count of steps as they were. */

#include <stdbool.h>
#include <stdlib.h>

enum { T_ROOM, POWER, T_OUT, T_START, LOSS, STEPS, FAN, IS_COLD, FLOORS, MIDWAY, VARIABLES };
enum { OK, DISCARD = 2, ERROR };

#ifdef GLOBAL
static double only[VARIABLES];
static int starts;
#endif

static double *instantiate(void)
{
#ifdef GLOBAL
    double *x = starts++ ? NULL : only;
#else
    double *x = calloc(VARIABLES, sizeof *x);
#endif
    if (x)
        x[T_START] = 20, x[LOSS] = 0.25, x[T_OUT] = 5, x[FLOORS] = 1;
    return x;
}

static void release(double *x)
{
#ifndef GLOBAL
    free(x);
#endif
}

static int initialize(double *x)
{
    x[T_ROOM] = x[T_START];
    return x[LOSS] < 0 ? ERROR : OK;
}

/* It ends its own run in the middle of the step that passes 40 degrees, and fails below -40. */
static int advance(double *x, double step)
{
    double heat = x[POWER] - x[LOSS] * x[FLOORS] * (1 + x[FAN]) * (x[T_ROOM] - x[T_OUT]);
    x[T_ROOM] += step / 3600 * heat / 4;
    x[STEPS]++, x[IS_COLD] = x[T_ROOM] < 19;
    return x[T_ROOM] < -40 ? ERROR : x[T_ROOM] > 40 ? DISCARD : OK;
}

#define ACCESSORS(version, Type, type)                                                       \
    int fmi##version##Get##Type(double *x, const unsigned *vr, size_t n, type *values)       \
    {                                                                                        \
        for (size_t i = 0; i < n; i++)                                                       \
            values[i] = (type)x[vr[i]];                                                      \
        return OK;                                                                           \
    }                                                                                        \
    int fmi##version##Set##Type(double *x, const unsigned *vr, size_t n, const type *values) \
    {                                                                                        \
        for (size_t i = 0; i < n; i++)                                                       \
            x[vr[i]] = values[i];                                                            \
        return OK;                                                                           \
    }

ACCESSORS(2, Real, double)
ACCESSORS(2, Integer, int)
ACCESSORS(2, Boolean, int)
void *fmi2Instantiate(void) { return instantiate(); }
void fmi2FreeInstance(double *x) { release(x); }
int fmi2SetupExperiment(void) { return OK; }
int fmi2EnterInitializationMode(void) { return OK; }
int fmi2ExitInitializationMode(double *x) { return initialize(x); }
int fmi2Reset(void) { return OK; }
int fmi2Terminate(void) { return OK; }
int fmi2DoStep(double *x, double time, double step) { return x[MIDWAY] = time + step / 2, advance(x, step); }
int fmi2GetRealStatus(double *x, int kind, double *reached) { return *reached = x[MIDWAY], OK; }
int fmi2GetBooleanStatus(double *x, int kind, int *ended) { return *ended = x[T_ROOM] > 40, OK; }

ACCESSORS(3, Float64, double)
ACCESSORS(3, Float32, float)
ACCESSORS(3, Int32, int)
ACCESSORS(3, Boolean, bool)
void *fmi3InstantiateCoSimulation(void) { return instantiate(); }
void fmi3FreeInstance(double *x) { release(x); }
int fmi3EnterInitializationMode(void) { return OK; }
int fmi3ExitInitializationMode(double *x) { return initialize(x); }
int fmi3Terminate(void) { return OK; }
int fmi3DoStep(double *x, double time, double step, bool final, bool *event, bool *ended, bool *early, double *reached)
{
    int status = advance(x, step);
    *reached = time + (status == DISCARD ? step / 2 : step);
    *ended = status == DISCARD;
    return *ended ? OK : status;
}

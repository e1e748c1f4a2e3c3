/* Loops around the exported runtime and around CMSIS-DSP, so that Python times them without a call for each sample. */
#include "dpanc_bank.h"

void run_dpanc(const float *references, float *drive, int count)
{
    dpanc_t *dsp = dpanc_bank_start();
    int n;
    for (n = 0; n < count; n++) drive[n] = dpanc_process(dsp, references + n * DPANC_BANK_CHANNELS);
}

typedef void fir_init_t(void *instance, uint16_t taps, const float *reversed, float *state, uint32_t block_size);
typedef void fir_t(const void *instance, const float *input, float *output, uint32_t block_size);

/* Blocks of one sample, since a longer block is latency that noise control cannot afford. */
void run_cmsis(fir_init_t *init, fir_t *fir, const float *reversed, const float *references, float *drive, int count)
{
    static void *instances[DPANC_BANK_CHANNELS][4];
    static float state[DPANC_BANK_CHANNELS][DPANC_BANK_TAPS + 16];
    int n, k;
    for (k = 0; k < DPANC_BANK_CHANNELS; k++) {
        init(instances[k], DPANC_BANK_TAPS, reversed + k * DPANC_BANK_TAPS, state[k], 1);
    }
    for (n = 0; n < count; n++) {
        float filtered;
        drive[n] = 0;
        for (k = 0; k < DPANC_BANK_CHANNELS; k++) {
            fir(instances[k], references + n * DPANC_BANK_CHANNELS + k, &filtered, 1);
            drive[n] += filtered;
        }
    }
}

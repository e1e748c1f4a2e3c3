/* The dpanc runtime: a bank of FIR filters run sample by sample, with cross-fades, a limiter, a mute for faulty
 * microphones, and feedback neutralisation. C99; it allocates nothing and needs only memcpy and memset.
 *
 * Call dpanc_process from one context (the audio interrupt), and dpanc_receive or dpanc_load from one other, or from
 * the same. They hand banks over through one flag, so neither ever waits. Signals are in units of full scale.
 *
 * MIT licence, as dpanc.
 */
#ifndef DPANC_H
#define DPANC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Floats of working memory: three banks, the references' history, and the drive's. */
#define DPANC_MEMORY(channels, taps, feedback_taps) (4 * (channels) * (taps) + (feedback_taps))

typedef struct {
    float reference;   /* the latest sample without its feedback, or 0 if faulty: send these to `dpanc live` */
    float heard;       /* the latest finite sample, as it came */
    uint32_t lifeless; /* samples in a row that could come from a dead microphone */
    bool used[3];      /* whether each of the three banks has taps for this channel */
} dpanc_channel_t;

typedef struct {
    uint32_t channels, taps, sample_rate;
    uint32_t feedback_taps; /* on each path; 0 for none */
    const float *feedback;  /* [channels][feedback_taps], loudspeaker to reference, from a delay of one sample on */
    float limit;            /* the largest drive */
    float headroom;         /* the largest drive, as a multiple of the references' recent peak */
    float decay;            /* for each sample, of that peak and of the limiter's gain reduction */
    uint32_t fade;          /* samples that a cross-fade takes */
    uint32_t fault;         /* lifeless samples in a row that mute the drive */
    float *memory;          /* DPANC_MEMORY floats */
    dpanc_channel_t *channel; /* [channels] */
} dpanc_config_t;

typedef struct {
    /* For the firmware to read. */
    const dpanc_config_t *config;
    uint32_t accepted, rejected; /* frames */
    uint32_t sequence;           /* of the last accepted frame */
    uint32_t limited;            /* samples that would have passed the limit */

    /* dpanc_process alone writes these. */
    uint32_t old_bank, new_bank, free_bank;
    uint32_t place, drive_place, faded, wait, gate;
    float level, overload;

    volatile bool pending; /* the free bank is whole, and dpanc_process has yet to take it */

    /* dpanc_receive alone writes these. */
    uint64_t window;
    bool in_frame;
    uint32_t bytes, checksum, frame_sequence, frame_taps;
} dpanc_t;

/* Start silent. `config` and its memory must outlive `dsp`. */
void dpanc_init(dpanc_t *dsp, const dpanc_config_t *config);

/* One sample of each reference gives one of the drive. The drive is always finite and within the limit. */
float dpanc_process(dpanc_t *dsp, const float *references);

/* Cross-fade to taps[channels][config->taps] from the next sample on. Returns false, and changes nothing that plays,
 * if a tap is not finite or the last bank has not been taken yet. */
bool dpanc_load(dpanc_t *dsp, const float *taps);

/* Take the next bytes from the host, in pieces of any size. Each sound frame is loaded as by dpanc_load. One that is
 * torn, corrupt, or for other channels, another rate or more taps is counted, and the last bank stays. */
void dpanc_receive(dpanc_t *dsp, const uint8_t *bytes, size_t count);

#ifdef __cplusplus
}
#endif

#endif

/* The dpanc runtime. See dpanc.h. */
#include "dpanc.h"

#include <string.h>

/* Keeps a bank's taps and its flag in order. Define it for compilers other than GCC and Clang. */
#ifndef DPANC_BARRIER
#ifdef __GNUC__
#define DPANC_BARRIER() __sync_synchronize()
#else
#error "define DPANC_BARRIER() as this compiler's memory barrier"
#endif
#endif

#define LARGEST_VALUE 1e12f /* a sample or tap beyond this is corrupt */
#define DEAD_BELOW 0.01f    /* of the step that the other references take */
#define RUNAWAY 2.0f        /* times the headroom */
#define MAX_OVERLOAD 1e3f
#define SMALLEST_LEVEL 1e-20f
#define LANES 16

#define FRAME_SYNC UINT64_C(0x434E5044FFFFFFFF)
#define FRAME_VERSION 1u
enum { SEQUENCE, VERSION_AND_CHANNELS, CLOCK, TAPS, RATE, HEADER_WORDS };

static float smaller(float a, float b) { return a < b ? a : b; }
static float larger(float a, float b) { return a > b ? a : b; }
static float magnitude(float a) { return larger(a, -a); }

/* It compares bits, so that NaN is still caught under -ffast-math. */
static bool is_sound(float value)
{
    const float largest = LARGEST_VALUE;
    uint32_t bits, largest_bits;
    memcpy(&bits, &value, sizeof bits);
    memcpy(&largest_bits, &largest, sizeof largest_bits);
    return (bits & 0x7FFFFFFFu) <= largest_bits;
}

/* Banks and the history are [tap][channel], so that a whole bank is one dot product. The history follows the banks. */
static uint32_t bank_size(const dpanc_config_t *config) { return config->channels * config->taps; }
static float *bank(const dpanc_config_t *config, uint32_t index) { return config->memory + index * bank_size(config); }
static float *history(const dpanc_config_t *config) { return bank(config, 3); }
static float *drives(const dpanc_config_t *config) { return bank(config, 4); }

/* Separate sums vectorise without -ffast-math, and round less than one. */
static float dot(const float *a, const float *b, size_t count)
{
    float lane[LANES] = {0}, sum = 0;
    size_t i, j;
    for (i = 0; i + LANES <= count; i += LANES) {
#if defined(__GNUC__) && __GNUC__ >= 8
#pragma GCC unroll 16
#endif
        for (j = 0; j < LANES; j++) lane[j] += a[i + j] * b[i + j];
    }
    for (; i < count; i++) sum += a[i] * b[i];
    for (j = 0; j < LANES; j++) sum += lane[j];
    return sum;
}

/* A ring is written backwards: its newest value is at `place`, and older ones follow. */
static float filter(const float *taps, const float *ring, uint32_t size, uint32_t place)
{
    return dot(taps, ring + place, size - place) + dot(taps + size - place, ring, place);
}

static uint32_t step_back(uint32_t place, uint32_t step, uint32_t size) { return (place ? place : size) - step; }

void dpanc_init(dpanc_t *dsp, const dpanc_config_t *config)
{
    memset(dsp, 0, sizeof *dsp);
    memset(config->memory, 0, sizeof(float) * DPANC_MEMORY(config->channels, config->taps, config->feedback_taps));
    memset(config->channel, 0, sizeof *config->channel * config->channels);
    dsp->config = config;
    dsp->new_bank = 1;
    dsp->free_bank = 2;
    dsp->faded = config->fade;
    dsp->gate = config->fade * config->fault;
    dsp->overload = 1;
}

static float share_of_old_bank(const dpanc_t *dsp)
{
    return (float)(dsp->config->fade - dsp->faded) / (float)dsp->config->fade;
}

/* The bank that plays becomes the old one. In the middle of a fade, that is the present blend. */
static void take_pending_bank(dpanc_t *dsp)
{
    const dpanc_config_t *config = dsp->config;
    const uint32_t retired = dsp->old_bank;
    uint32_t i;
    DPANC_BARRIER();
    if (dsp->faded < config->fade) {
        const float share = share_of_old_bank(dsp), *old = bank(config, retired);
        float *blend = bank(config, dsp->new_bank);
        for (i = 0; i < bank_size(config); i++) blend[i] += share * (old[i] - blend[i]);
    }
    dsp->old_bank = dsp->new_bank;
    dsp->new_bank = dsp->free_bank;
    dsp->free_bank = retired;
    dsp->faded = 0;
    DPANC_BARRIER();
    dsp->pending = false;
}

/* What the loudspeaker adds to reference k now. */
static float echo(const dpanc_t *dsp, uint32_t k)
{
    const dpanc_config_t *config = dsp->config;
    const uint32_t taps = config->feedback_taps;
    return taps ? filter(config->feedback + k * taps, drives(config), taps, dsp->drive_place) : 0;
}

/* Keeps the largest value so far in top[0], and the second largest in top[1]. */
static void rank(float top[2], float value)
{
    top[1] = larger(top[1], smaller(value, top[0]));
    top[0] = larger(top[0], value);
}

/* Watches the references for faults, follows their level, and stores them without their feedback. */
static void listen_to(dpanc_t *dsp, const float *references)
{
    const dpanc_config_t *config = dsp->config;
    const int typical = config->channels > 2; /* the second largest, so that one microphone's glitch misleads nothing */
    float size[2] = {0}, step[2] = {0};
    uint32_t k;
    for (k = 0; k < config->channels; k++) {
        if (!is_sound(references[k])) continue;
        rank(size, magnitude(references[k]));
        rank(step, magnitude(references[k] - config->channel[k].heard));
    }
    dsp->level = larger(larger(size[typical], dsp->level * config->decay), SMALLEST_LEVEL);
    dsp->place = step_back(dsp->place, config->channels, bank_size(config));
    for (k = 0; k < config->channels; k++) {
        dpanc_channel_t *channel = &config->channel[k];
        if (is_sound(references[k])) {
            const bool lifeless = magnitude(references[k] - channel->heard) <= DEAD_BELOW * step[typical];
            channel->lifeless = lifeless ? channel->lifeless + (channel->lifeless < config->fault) : 0;
            channel->heard = references[k];
        } else {
            channel->lifeless = config->fault;
        }
        if (channel->lifeless == config->fault && channel->used[dsp->new_bank]) dsp->wait = config->taps;
        history(config)[dsp->place + k] = channel->heard - echo(dsp, k);
        channel->reference = channel->lifeless < config->fault ? history(config)[dsp->place + k] : 0;
    }
}

static float cross_faded(dpanc_t *dsp)
{
    const dpanc_config_t *config = dsp->config;
    const float fresh = filter(bank(config, dsp->new_bank), history(config), bank_size(config), dsp->place);
    if (dsp->faded == config->fade) return fresh;
    dsp->faded++;
    return fresh + share_of_old_bank(dsp) *
                       (filter(bank(config, dsp->old_bank), history(config), bank_size(config), dsp->place) - fresh);
}

/* A bank's channels cancel one another, so it is silenced for as long as a fault is in its history.
 * The gate counts in integers: it shuts in `fault` samples and opens in `fade`. */
static float gate(dpanc_t *dsp)
{
    const dpanc_config_t *config = dsp->config;
    const uint32_t open = config->fade * config->fault;
    if (dsp->wait) {
        dsp->wait--;
        dsp->gate = dsp->gate > config->fade ? dsp->gate - config->fade : 0;
    } else {
        dsp->gate = dsp->gate + config->fault < open ? dsp->gate + config->fault : open;
    }
    return (float)dsp->gate / (float)open;
}

static float limited(dpanc_t *dsp, float wanted)
{
    const dpanc_config_t *config = dsp->config;
    const float ceiling = smaller(config->limit, config->headroom * dsp->level);
    if (!(ceiling > 0)) return 0;
    dsp->overload = larger(larger(smaller(magnitude(wanted) / ceiling, MAX_OVERLOAD), dsp->overload * config->decay), 1);
    dsp->limited += magnitude(wanted) > config->limit;
    return smaller(larger(wanted / dsp->overload, -ceiling), ceiling);
}

float dpanc_process(dpanc_t *dsp, const float *references)
{
    const dpanc_config_t *config = dsp->config;
    float drive;
    if (dsp->pending) take_pending_bank(dsp);
    listen_to(dsp, references);
    drive = cross_faded(dsp);
    if (magnitude(drive) > RUNAWAY * config->headroom * dsp->level) dsp->wait = config->taps;
    drive = limited(dsp, drive * gate(dsp));
    if (config->feedback_taps) {
        dsp->drive_place = step_back(dsp->drive_place, 1, config->feedback_taps);
        drives(config)[dsp->drive_place] = drive;
    }
    return drive;
}

/* Filling the free bank: begin, put each tap, hand over. */

static bool begin_bank(dpanc_t *dsp)
{
    uint32_t k;
    if (dsp->pending) return false;
    DPANC_BARRIER();
    memset(bank(dsp->config, dsp->free_bank), 0, sizeof(float) * bank_size(dsp->config));
    for (k = 0; k < dsp->config->channels; k++) dsp->config->channel[k].used[dsp->free_bank] = false;
    return true;
}

/* `index` counts through a bank of [channels][taps]. */
static bool put_tap(dpanc_t *dsp, uint32_t index, uint32_t taps, float value)
{
    const dpanc_config_t *config = dsp->config;
    if (!is_sound(value)) return false;
    bank(config, dsp->free_bank)[index % taps * config->channels + index / taps] = value;
    config->channel[index / taps].used[dsp->free_bank] |= value != 0;
    return true;
}

static void hand_over(dpanc_t *dsp)
{
    DPANC_BARRIER();
    dsp->pending = true;
}

static void drop_frame(dpanc_t *dsp)
{
    dsp->rejected += dsp->in_frame;
    dsp->in_frame = false;
}

bool dpanc_load(dpanc_t *dsp, const float *taps)
{
    uint32_t i;
    drop_frame(dsp); /* it was filling the same bank */
    if (!begin_bank(dsp)) return false;
    for (i = 0; i < bank_size(dsp->config); i++) {
        if (!put_tap(dsp, i, dsp->config->taps, taps[i])) return false;
    }
    hand_over(dsp);
    return true;
}

static uint32_t add_to_checksum(uint32_t checksum, uint32_t word)
{
    int bit;
    checksum ^= word;
    for (bit = 0; bit < 32; bit++) checksum = (checksum >> 1) ^ (checksum & 1u ? 0xEDB88320u : 0u);
    return checksum;
}

/* Takes the frame's word at `index`, counted from the sync. Returns whether the frame can still be sound. */
static bool take_word(dpanc_t *dsp, uint32_t index, uint32_t word)
{
    const dpanc_config_t *config = dsp->config;
    const uint32_t expected_checksum = ~dsp->checksum;
    float tap;
    dsp->checksum = add_to_checksum(dsp->checksum, word);
    switch (index) {
    case SEQUENCE: dsp->frame_sequence = word; return true;
    case VERSION_AND_CHANNELS: return word == (config->channels << 16 | FRAME_VERSION);
    case CLOCK: return true;
    case TAPS: dsp->frame_taps = word; return word >= 1 && word <= config->taps;
    case RATE: return word == config->sample_rate && begin_bank(dsp);
    default: break;
    }
    if (index - HEADER_WORDS < config->channels * dsp->frame_taps) {
        memcpy(&tap, &word, sizeof tap);
        return put_tap(dsp, index - HEADER_WORDS, dsp->frame_taps, tap);
    }
    if (word != expected_checksum) return false;
    dsp->in_frame = false;
    dsp->sequence = dsp->frame_sequence;
    dsp->accepted++;
    hand_over(dsp);
    return true;
}

void dpanc_receive(dpanc_t *dsp, const uint8_t *bytes, size_t count)
{
    size_t i;
    for (i = 0; i < count; i++) {
        dsp->window = dsp->window >> 8 | (uint64_t)bytes[i] << 56;
        if (dsp->window == FRAME_SYNC) {
            drop_frame(dsp);
            dsp->in_frame = true;
            dsp->bytes = 0;
            dsp->checksum = 0xFFFFFFFFu;
        } else if (dsp->in_frame && ++dsp->bytes % 4 == 0) {
            if (!take_word(dsp, dsp->bytes / 4 - 1, (uint32_t)(dsp->window >> 32))) drop_frame(dsp);
        }
    }
}

/* Runs the exported bank "test", of two channels, from a timer's signal, while the frames on standard input arrive
 * over and over. Each of them halves a sound that both channels hear, so any other drive is a half-written bank. */
#define _XOPEN_SOURCE 700
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#include "dpanc_test.h"

static dpanc_t *dsp;
static volatile sig_atomic_t samples, wrong;

static void on_sample(int number)
{
    const float sound = samples % 2 ? 0.5f : -0.5f, references[2] = {sound, sound};
    const float error = dpanc_process(dsp, references) - sound / 2;
    (void)number;
    wrong += samples++ > 500 && !(-1e-4f < error && error < 1e-4f);
}

int main(void)
{
    static uint8_t frames[1 << 16];
    static struct sigaction action;
    const struct itimerval timer = {{0, 200}, {0, 200}};
    const size_t count = fread(frames, 1, sizeof frames, stdin);
    dsp = dpanc_test_start();
    action.sa_handler = on_sample;
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
    while (dsp->accepted < 1000 || samples < 1500) dpanc_receive(dsp, frames, count);
    return wrong != 0;
}

/* Drives an exported bank named "test" from standard input: records of two 32-bit words, a kind and a count, then
 * that many samples of every channel (kind 0) or bytes of frames (kind 1). The drive goes to standard output. */
#include <stdio.h>

#include "dpanc_test.h"

int main(void)
{
    dpanc_t *dsp = dpanc_test_start();
    uint32_t record[2], i;
    while (fread(record, sizeof record, 1, stdin)) {
        for (i = 0; i < record[1]; i++) {
            float references[DPANC_TEST_CHANNELS], drive;
            uint8_t byte;
            if (record[0] == 0 && fread(references, sizeof references, 1, stdin)) {
                drive = dpanc_process(dsp, references);
                fwrite(&drive, sizeof drive, 1, stdout);
            } else if (record[0] == 1 && fread(&byte, 1, 1, stdin)) {
                dpanc_receive(dsp, &byte, 1);
            } else {
                return 2;
            }
        }
    }
    fprintf(stderr, "%u %u %u", (unsigned)dsp->accepted, (unsigned)dsp->rejected, (unsigned)dsp->limited);
    return 0;
}

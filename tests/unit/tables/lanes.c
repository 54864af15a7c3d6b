/* Comparing four fingerprints at once. */
#include <stdint.h>

#include "e2e/harness/assertions.h"
#include "xdplimit/hash.h"

/* Values that differ by one are those that a borrow between lanes might confuse. */
Test(lanes, every_equal_one_is_marked_and_none_below_the_first)
{
    static const uint16_t values[] = {0, 1, 0x100, 0x8000, 0xffff};

    for (unsigned choice = 0; choice < 5 * 5 * 5 * 5 * 5; choice++) {
        const uint16_t wanted = values[choice % 5];
        uint64_t word = 0, equal = 0;

        for (unsigned lane = 0, rest = choice / 5; lane < 4; lane++, rest /= 5) {
            word = word << 16 | values[rest % 5];
            equal = equal << 16 | (values[rest % 5] == wanted ? 0x8000 : 0);
        }

        const uint64_t marks = xl_equal_lanes(word, xl_lanes_of(wanted));

        if ((marks & equal) != equal || (marks & -marks) != (equal & -equal))
            cr_assert_fail("choice %u", choice);
    }
}

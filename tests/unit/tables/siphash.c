/* SipHash-2-4, against libsodium's. */
#include <endian.h>
#include <sodium.h>

#include "e2e/harness/assertions.h"
#include "model/random.h"
#include "xdplimit/siphash.h"

Test(siphash, agrees_with_libsodium)
{
    struct random random = {1};

    for (unsigned round = 0; round < 500; round++) {
        const size_t words = round % 5;
        const uint64_t key[] = {random_next(&random), random_next(&random)};
        struct xl_siphash state = xl_siphash_start(le64toh(key[0]), le64toh(key[1]));
        uint64_t message[5], expected;

        for (size_t i = 0; i <= words; i++)
            message[i] = random_next(&random);
        for (size_t i = 0; i < words; i++)
            xl_siphash_add(&state, le64toh(message[i]));
        crypto_shorthash((uint8_t *)&expected, (const uint8_t *)message, words * 8 + 4,
                         (const uint8_t *)key);
        cr_assert_eq(xl_siphash_end(&state, words, le64toh(message[words])), le64toh(expected));
    }
}

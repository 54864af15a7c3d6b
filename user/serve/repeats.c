#include "serve/repeats.h"

#include <sodium.h>
#include <string.h>

#include "util/memory.h"

struct repeats {
    uint8_t secret[crypto_shorthash_siphashx24_KEYBYTES];
    size_t added;
    struct repeat ring[REPEATS_KEPT];
    LIST_HEAD(, repeat) chains[REPEATS_KEPT];
};

struct repeats *repeats_new(void)
{
    struct repeats *repeats = allocate(1, sizeof(*repeats));

    randombytes_buf(repeats->secret, sizeof(repeats->secret));
    return repeats;
}

void repeats_free(struct repeats **repeats)
{
    for (size_t i = 0; *repeats && i < xl_min((*repeats)->added, REPEATS_KEPT); i++)
        free((*repeats)->ring[i].reply);
    free(*repeats);
    *repeats = NULL;
}

static struct fingerprint digest(const struct repeats *repeats, const void *bytes, size_t size)
{
    struct fingerprint fingerprint;

    crypto_shorthash_siphashx24((uint8_t *)&fingerprint, bytes, size, repeats->secret);
    return fingerprint;
}

struct fingerprint fingerprint_of(const struct repeats *repeats, const struct request *request,
                                  const char *id)
{
    struct {
        struct fingerprint id;
        struct xl_address source;
        struct xl_address key;
        struct xl_address subject;
        uint64_t family;
        uint64_t cost;
        int64_t correction;
        char route[XL_NAME_SIZE];
        char method[XL_NAME_SIZE];
    } parts = {
        .id = digest(repeats, id, strlen(id)),
        .source = request->source.address,
        .key = request->has_key ? request->key : (struct xl_address){0},
        .family = request->source.family,
        .subject = request->subject_digest,
        .cost = request->settles ? UINT64_MAX : request_cost(request),
        .correction = request->correction,
    };

    memcpy(parts.route, request->route, strlen(request->route));
    memcpy(parts.method, request->method, strlen(request->method));
    return digest(repeats, &parts, sizeof(parts));
}

struct repeat *repeats_find(const struct repeats *repeats, struct fingerprint fingerprint,
                            uint64_t now_ms)
{
    /* Only the newest can be in force, and it stands first. */
    for (struct repeat *repeat = LIST_FIRST(&repeats->chains[fingerprint.word[0] % REPEATS_KEPT]);
         repeat; repeat = LIST_NEXT(repeat, chain))
        if (memcmp(&repeat->fingerprint, &fingerprint, sizeof(fingerprint)) == 0)
            return repeat->pending || now_ms < repeat->end_ms ? repeat : NULL;
    return NULL;
}

struct repeat *repeats_add(struct repeats *repeats, struct fingerprint fingerprint)
{
    struct repeat *repeat = &repeats->ring[repeats->added % REPEATS_KEPT];

    if (repeats->added++ >= REPEATS_KEPT)
        LIST_REMOVE(repeat, chain);
    free(repeat->reply);
    *repeat = (struct repeat){.fingerprint = fingerprint};
    LIST_INSERT_HEAD(&repeats->chains[fingerprint.word[0] % REPEATS_KEPT], repeat, chain);
    return repeat;
}

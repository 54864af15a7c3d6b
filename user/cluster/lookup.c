#include "cluster/lookup.h"

#include "util/memory.h"
#include "util/text.h"

/* The resolver's thread uses all of this until it is done. */
struct lookup {
    struct gaicb request;
    struct addrinfo hints;
    char host[NI_MAXHOST];
    char port[sizeof("65535")];
};

struct lookup *lookup_start(const char *host, uint16_t port)
{
    struct lookup *lookup = allocate(1, sizeof(*lookup));
    struct gaicb *requests[] = {&lookup->request};

    text_copy(lookup->host, sizeof(lookup->host), host);
    snprintf(lookup->port, sizeof(lookup->port), "%u", port);
    lookup->hints = (struct addrinfo){.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    lookup->request = (struct gaicb){
        .ar_name = lookup->host, .ar_service = lookup->port, .ar_request = &lookup->hints};
    if (!getaddrinfo_a(GAI_NOWAIT, requests, 1, NULL))
        return lookup;
    free(lookup);
    return NULL;
}

/* glibc sets a lookup's result before it lets go of the lookup; only gai_cancel() tells that. */
static bool is_let_go(struct lookup *lookup)
{
    return gai_cancel(&lookup->request) != EAI_NOTCANCELED;
}

bool lookup_is_done(struct lookup *lookup)
{
    return gai_error(&lookup->request) != EAI_INPROGRESS && is_let_go(lookup);
}

const struct addrinfo *lookup_address(struct lookup *lookup, uint64_t turn, const char **fault)
{
    const int error = gai_error(&lookup->request);
    const struct addrinfo *chosen = lookup->request.ar_result;
    size_t count = 1;

    if (error) {
        *fault = gai_strerror(error);
        return NULL;
    }
    for (const struct addrinfo *other = chosen->ai_next; other; other = other->ai_next)
        count++;
    for (size_t skip = turn % count; skip && chosen->ai_next; skip--)
        chosen = chosen->ai_next;
    return chosen;
}

void lookup_free(struct lookup **lookup)
{
    if (!*lookup || !is_let_go(*lookup))
        return;
    if ((*lookup)->request.ar_result)
        freeaddrinfo((*lookup)->request.ar_result);
    free(*lookup);
    *lookup = NULL;
}

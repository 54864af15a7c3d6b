#include "host/services.h"

#include <stdlib.h>

void services_mark(const struct services *services, uint8_t protocol, bool ports[XL_PORTS])
{
    for (size_t i = 0; i < services->count; i++) {
        const struct service *service = &services->items[i];

        for (size_t port = service->ports.first; port <= service->ports.last; port++)
            ports[port] |= service->protocol == protocol;
    }
}

void services_free(struct services *services)
{
    free(services->items);
    *services = (struct services){0};
}

#include "kernel/load/programs.h"

#include <net/if_arp.h>
#include <xdp/libxdp.h>

#include "util/memory.h"
#include "util/text.h"

/* A program of its own is a little faster, and knows its interface under any index. */
enum {
    MOST_UNSHARED_LINKS = 4
};

const struct xl_served *served_find(const struct xl_setup *setup, uint32_t ifindex)
{
    const struct xl_served *served = &setup->served[ifindex % XL_SERVED_PLACES];

    if (!setup->is_shared)
        return setup->served;
    return served->ifindex == ifindex ? served : NULL;
}

static bool may_share(const struct program_need *need)
{
    return need->mode != MODE_NATIVE || !need->device.lends_xdp;
}

static bool has_many_links(const struct limiter *limiter)
{
    size_t count = 0;

    for (size_t link = 0; link < XL_MAX_LINKS; link++)
        count += *limiter->control->links[link].name != '\0';
    return count > MOST_UNSHARED_LINKS;
}

static bool are_alike(const struct program_need *a, const struct program_need *b)
{
    return a->role == b->role && a->mode == b->mode && a->device.link_type == b->device.link_type &&
           may_share(a) && may_share(b);
}

static bool meets(const struct limiter *limiter, const struct interface_program *program,
                  const struct program_need *need)
{
    const struct xl_served *served = served_find(&program->setup, need->device.ifindex);

    if (!program->setup.is_shared || program->setup.netns != netns_current() || !served ||
        served->link != need->link)
        return false;

    const bool is_on_duty = served->instance == limiter->control->duties[need->link].owner;

    return need->role == ROLE_EGRESS || is_on_duty == (need->role == ROLE_SUBSTITUTE);
}

static struct xl_served served_for(const struct limiter *limiter, const struct program_need *need,
                                   uint32_t new_instance)
{
    return (struct xl_served){
        .station = need->device.station,
        .ifindex = need->device.ifindex,
        .instance = need->role == ROLE_SUBSTITUTE ? limiter->control->duties[need->link].owner
                                                  : new_instance,
        .link = need->link,
    };
}

/*
 * The first fills all places that no other takes, so that an interface whose index has changed is
 * still limited. One whose place is taken gets into the next shared program.
 */
static void share(const struct limiter *limiter, const struct program_need *need,
                  struct xl_setup *setup)
{
    const struct xl_served first = setup->served[0];

    setup->is_shared = true;
    for (uint32_t place = 0; place < XL_SERVED_PLACES; place++)
        setup->served[place] = first;
    for (uint32_t step = 1; step < XL_MAX_LINKS; step++) {
        struct program_need other = {need->role, need->mode,
                                     .link = (need->link + step) % XL_MAX_LINKS};
        const struct xl_link *record = &limiter->control->links[other.link];
        const uint32_t place = record->ifindex % XL_SERVED_PLACES;
        char name[IF_NAMESIZE];

        if (*record->name && record->netns == setup->netns &&
            setup->served[place].ifindex % XL_SERVED_PLACES != place &&
            interface_name(record->ifindex, name) == RESULT_OK &&
            device_find(name, &other.device) == RESULT_OK && are_alike(need, &other))
            setup->served[place] = served_for(limiter, &other, first.instance);
    }
}

static struct xl_setup setup_for(struct limiter *limiter, const struct program_need *need)
{
    const struct device *device = &need->device;
    const struct xl_served served =
        served_for(limiter, need, need->role == ROLE_NEWCOMER ? limiter->control->next_id++ : 0);
    struct xl_setup setup = {
        .identity = {XL_MAGIC, limiter->pins.device, "", served.instance, served.link},
        .netns = netns_current(),
        .framing = device->framing,
        .is_native = need->mode == MODE_NATIVE,
        .is_loopback = device->link_type == ARPHRD_LOOPBACK,
        /* An xfrm interface is of that type, and is there to see nothing else. */
        .sees_decrypted =
            need->mode == MODE_TC && device->link_type != ARPHRD_NONE && kernel_has_ipsec(),
        .served = {served},
    };

    text_copy(setup.identity.pin_path, sizeof(setup.identity.pin_path), limiter->pins.path);
    return setup;
}

static enum result open_for_libxdp(const struct limiter *limiter, struct interface_program *program)
{
    TRY(object_open(limiter, PROGRAM_XDP, program->setup, &program->object));

    DECLARE_LIBXDP_OPTS(xdp_program_opts, options, .obj = program->object,
                        .prog_name = program_name(PROGRAM_XDP));
    struct xdp_program *xdp = xdp_program__create(&options);

    if (libxdp_get_error(xdp))
        return FAIL("libxdp cannot open the program: %m");
    xdp_program__set_xdp_frags_support(xdp, true);
    program->xdp = xdp;
    return RESULT_OK;
}

static enum result load(const struct limiter *limiter, struct interface_program *program)
{
    const struct program_need *need = &program->first_need;

    if (need->mode == MODE_TC)
        return program_load(limiter, need->role == ROLE_EGRESS ? PROGRAM_EGRESS : PROGRAM_TC,
                            program->setup, &program->fd);
    if (need->role == ROLE_SUBSTITUTE)
        return program_load(limiter, PROGRAM_XDP, program->setup, &program->fd);
    return open_for_libxdp(limiter, program);
}

static void program_close(struct interface_program **program)
{
    if (!*program)
        return;
    xdp_program__close((*program)->xdp);
    object_close(&(*program)->object);
    close_descriptor(&(*program)->fd);
    free(*program);
}

enum result program_provide(struct limiter *limiter, struct program_need need,
                            const struct interface_program **program)
{
    for (*program = limiter->programs; *program; *program = (*program)->next)
        if (are_alike(&(*program)->first_need, &need) && meets(limiter, *program, &need))
            return RESULT_OK;

    CLEANUP(program_close) struct interface_program *new = allocate(1, sizeof(*new));

    *new =
        (struct interface_program){need, setup_for(limiter, &need), -1, .next = limiter->programs};
    if (may_share(&need) && has_many_links(limiter))
        share(limiter, &need, &new->setup);
    TRY(load(limiter, new));
    *program = limiter->programs = new;
    new = NULL;
    return RESULT_OK;
}

void programs_close(struct limiter *limiter)
{
    while (limiter->programs) {
        CLEANUP(program_close) struct interface_program *first = limiter->programs;

        limiter->programs = first->next;
    }
}

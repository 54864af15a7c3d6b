#include "cluster/nodes.h"

#include <string.h>

#include "cluster/query.h"
#include "util/text.h"

enum {
    AT_FIRST_NODE = 2, /* after the first slot and the last */
};

static bool make_node(const char *host, size_t length, long long port, const struct node *asked,
                      struct node *node)
{
    if (length >= NODE_HOST_SIZE || port < 1 || port > UINT16_MAX || (length && *host == '?'))
        return false;
    *node = *asked;
    if (length)
        text_copy(node->host, length + 1, host);
    node->port = (uint16_t)port;
    return *node->host;
}

bool node_from_redirection(const char *error, const struct node *asked, struct node *node)
{
    static const char moved[] = "MOVED ";

    if (strncmp(error, moved, strlen(moved)) != 0)
        return false;

    const char *space = strchr(error + strlen(moved), ' ');
    const char *colon = space ? strrchr(space, ':') : NULL;

    return colon && make_node(space + 1, (size_t)(colon - space - 1), strtoll(colon + 1, NULL, 10),
                              asked, node);
}

static void add_node(struct nodes *nodes, const redisReply *entry, const struct node *asked)
{
    struct node node;

    if (nodes->count == MOST_NODES || !is_array(entry, 2) ||
        !make_node(entry->element[0]->str, entry->element[0]->len, entry->element[1]->integer,
                   asked, &node))
        return;
    for (size_t i = 0; i < nodes->count; i++)
        if (nodes->items[i].port == node.port && !strcmp(nodes->items[i].host, node.host))
            return;
    nodes->items[nodes->count++] = node;
}

void nodes_learn(struct nodes *nodes, const redisReply *slots, const struct node *asked)
{
    struct nodes heard = {0};

    for (size_t i = 0; is_array(slots, i + 1); i++)
        for (size_t place = AT_FIRST_NODE; is_array(slots->element[i], place + 1); place++)
            add_node(&heard, slots->element[i]->element[place], asked);
    if (heard.count)
        *nodes = heard;
}

#include "serve/cluster.h"

#include "util/memory.h"

struct cluster {
    struct view *view;
};

enum result cluster_open(struct event_base *base, struct view *view, const char *url,
                         struct cluster **cluster)
{
    (void)base;
    (void)url;
    *cluster = allocate(1, sizeof(**cluster));
    (*cluster)->view = view;
    return RESULT_OK;
}

void cluster_close(struct cluster **cluster)
{
    free(*cluster);
    *cluster = NULL;
}

void cluster_ask(struct cluster *cluster, const struct xl_ask *request, uint64_t rules,
                 strict_callback callback, void *argument)
{
    (void)cluster;
    (void)request;
    (void)rules;
    callback(&(struct strict_verdict){.outcome = STRICT_UNKNOWN}, argument);
}

void cluster_print_metrics(const struct cluster *cluster, FILE *out)
{
    (void)cluster;
    fputs("# HELP xdplimit_cluster_connected Whether spending is being exchanged through Redis.\n"
          "# TYPE xdplimit_cluster_connected gauge\n"
          "xdplimit_cluster_connected 0\n",
          out);
}

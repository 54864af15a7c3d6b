# sudo make bench-cluster

CLUSTER_TRAFFIC := $(BUILD)/bench/cluster-traffic

.PHONY: bench-cluster

# A second make, so that the packages are there before anything is built.
bench-cluster:
	@tools/setup build bench >&2
	@$(MAKE) --no-print-directory --silent $(BUILD)/xdplimit $(CLUSTER_TRAFFIC) >&2
	@tools/bench/cluster/run $(BUILD)

$(CLUSTER_TRAFFIC): $(BUILD)/plain/tools/bench/cluster/traffic/main.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

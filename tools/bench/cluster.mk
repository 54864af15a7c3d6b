# sudo make bench-cluster

.PHONY: bench-cluster

# A second make, so that the packages are there before anything is built.
bench-cluster:
	@tools/setup build bench >&2
	@$(MAKE) --no-print-directory --silent $(BUILD)/xdplimit $(LAB_TOOLS) >&2
	@tools/bench/cluster/run $(BUILD)

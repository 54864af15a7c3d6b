# sudo make demo-cluster

.PHONY: demo-cluster

# A second make, so that the packages are there before anything is built.
demo-cluster:
	@tools/setup demo-cluster
	@$(MAKE) --no-print-directory --silent $(BUILD)/xdplimit $(LAB_TOOLS)
	@tools/demo-cluster $(BUILD)

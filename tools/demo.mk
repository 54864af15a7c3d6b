# sudo make demo

.PHONY: demo

# A second make, so that the packages are there before anything is built.
demo:
	@tools/setup build demo
	@$(MAKE) --no-print-directory --silent $(BUILD)/xdplimit $(LAB_TOOLS)
	@tools/demo $(BUILD)

# sudo make bench-state

.PHONY: bench-state

bench-state:
	@tools/setup demo >&2
	@$(MAKE) --no-print-directory --silent $(BUILD)/xdplimit >&2
	@tools/bench/state/run $(BUILD)/xdplimit

# sudo make bench-check [CHECK_REQUESTS=100000 CHECK_CLIENTS=10000 CHECK_SECONDS=1 CHECK_ROUNDS=1]

.PHONY: bench-check

bench-check:
	@tools/setup build bench >&2
	@$(MAKE) --no-print-directory --silent $(BUILD)/xdplimit nginx-module-file >&2
	@tools/bench/check/run $(BUILD)/xdplimit $(NGINX_MODULE)

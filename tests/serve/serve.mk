# The daemon as its users run it: alone, behind nginx and Caddy, and under Prometheus.

SERVE_SOURCES := $(wildcard tests/serve/*.c tests/e2e/harness/*.c user/util/*.c) $(SUPPORT_SOURCES)

MORE_TESTS += test-serve
.PHONY: test-serve
test-programs: $(BUILD)/tests/serve

$(BUILD)/tests/serve: $(SERVE_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

test-serve: $(BUILD)/tests/serve $(BUILD)/sanitized/xdplimit
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(TEST_ARGS)

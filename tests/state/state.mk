# State that must outlast an upgrade, a resize or a reboot.

STATE_SOURCES := $(wildcard tests/state/*.c tests/e2e/harness/*.c user/util/*.c) \
                 tests/serve/client.c $(SUPPORT_SOURCES)

COMMIT_OF_0.1.0 := 5873f2272a77de38f2efb7dff9297d13f94389af
COMMIT_OF_0.1.1 := f570eb54538bb6acf080e5470c3a34b45417a8d3
COMMIT_OF_0.2.0 := a98f343ae6ad29baac714f347fa3b6ff2e599ed9

MORE_TESTS += test-state
.PHONY: test-state
test-programs: $(BUILD)/tests/state

$(BUILD)/tests/state: $(STATE_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

$(BUILD)/releases/%/xdplimit:
	tests/state/build-release $(COMMIT_OF_$*) $(@D)

test-state test-install: export RELEASES = $(abspath $(BUILD)/releases)
test-state test-install: $(BUILD)/releases/0.1.1/xdplimit

test-state: $(BUILD)/tests/state $(BUILD)/sanitized/xdplimit $(BUILD)/releases/0.1.0/xdplimit \
            $(BUILD)/releases/0.2.0/xdplimit
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(TEST_ARGS)

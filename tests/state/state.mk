# State that must outlast an upgrade, a resize or a reboot.

STATE_SOURCES := $(wildcard tests/state/*.c) $(HARNESS_SOURCES) tests/serve/client.c

$(BUILD)/tests/state: $(call suite_objects,sanitized,$(STATE_SOURCES))

COMMIT_OF_0.1.0 := 5873f2272a77de38f2efb7dff9297d13f94389af
COMMIT_OF_0.1.1 := f570eb54538bb6acf080e5470c3a34b45417a8d3
COMMIT_OF_0.2.0 := a98f343ae6ad29baac714f347fa3b6ff2e599ed9

$(BUILD)/releases/%/xdplimit:
	tests/state/build-release $(COMMIT_OF_$*) $(@D)

# Without it, a test that asks for a release fails: it belongs among the slow ones in tests.mk.
ifneq ($(TEST_PART),quick)
$(SUITES:%=test-%): export RELEASES = $(abspath $(BUILD)/releases)
endif

test-programs: $(call releases,0.1.0 0.1.1 0.2.0)

test-state: $(BUILD)/tests/state $(BUILD)/sanitized/xdplimit $(call releases,0.1.0 0.1.1 0.2.0)
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(SUITE_ARGS)

# Metering on real files, and the `usage` command.

USAGE_SOURCES := $(wildcard tests/usage/*.c) $(HARNESS_SOURCES)

$(BUILD)/tests/usage: $(call suite_objects,sanitized,$(USAGE_SOURCES))
$(BUILD)/tests/usage: WRAPS := -Wl,--wrap=sqlite3_exec

test-usage: $(BUILD)/tests/usage $(BUILD)/sanitized/xdplimit $(call releases,0.1.1)
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(SUITE_ARGS)

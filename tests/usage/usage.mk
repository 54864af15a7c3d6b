# Metering on real files, and the `usage` command.

USAGE_SOURCES := $(wildcard tests/usage/*.c tests/e2e/harness/*.c user/util/*.c) \
                 $(addprefix user/usage/,batch.c credits.c database.c meter.c tally.c writer.c) \
                 user/store/database.c $(SUPPORT_SOURCES)

MORE_TESTS += test-usage
.PHONY: test-usage
test-programs: $(BUILD)/tests/usage

$(BUILD)/tests/usage: $(USAGE_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main,--wrap=sqlite3_exec -o $@ $^ \
	    $(USER_LIBS) $(TEST_LIBS)

test-usage: export RELEASES = $(abspath $(BUILD)/releases)
test-usage: $(BUILD)/tests/usage $(BUILD)/sanitized/xdplimit $(BUILD)/releases/0.1.1/xdplimit
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(TEST_ARGS)

# Reports whose tests need more than the emulated machines have: replay, the live screen in tmux.

REPORTS_SOURCES := $(wildcard tests/reports/*.c tests/e2e/harness/*.c $(SUPPORT_SOURCES) \
                              user/util/*.c user/policy/*.c user/host/*.c user/kernel/*/*.c \
                              user/kernel/*.c user/report/*.c user/cluster/inquiry.c \
                              user/traffic/fields.c user/store/database.c user/store/rows.c \
                              user/store/store.c)

.PHONY: test-reports
MORE_TESTS += test-reports

$(BUILD)/tests/reports: $(REPORTS_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

test-programs: $(BUILD)/tests/reports

test-reports: $(BUILD)/tests/reports $(BUILD)/sanitized/xdplimit
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(TEST_ARGS)

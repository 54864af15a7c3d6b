# The package under a real systemd, in a container on the lab's server.

SYSTEMD_TEST_SOURCES := $(wildcard tests/systemd/*.c tests/e2e/harness/*.c user/util/*.c) \
                        $(SUPPORT_SOURCES)

MORE_TESTS += test-systemd
.PHONY: test-systemd
test-programs: $(BUILD)/tests/systemd

$(BUILD)/tests/systemd: $(SYSTEMD_TEST_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

test-systemd: $(BUILD)/tests/systemd deb-file $(BUILD)/releases/0.2.0/xdplimit
	PACKAGE=$(abspath $(BUILD))/xdplimit_$(VERSION)_$$(dpkg --print-architecture).deb \
	    RELEASES=$(abspath $(BUILD)/releases) XDPLIMIT=$(BUILD)/xdplimit \
	    tests/systemd/in-cgroup $< $(TEST_ARGS)

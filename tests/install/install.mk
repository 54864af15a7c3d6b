# What `make install` and the package put on a machine, tried in the lab.

INSTALL_TEST_SOURCES := $(wildcard tests/install/*.c tests/e2e/harness/*.c user/util/*.c) \
                        $(SUPPORT_SOURCES)

MORE_TESTS += test-install
.PHONY: test-install
test-programs: $(BUILD)/tests/install

$(BUILD)/tests/install: $(INSTALL_TEST_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

test-install: $(BUILD)/tests/install deb-file
	tests/install/stage $(BUILD)/stage \
	    $(foreach package,xdplimit libnginx-mod-http-xdplimit, \
	    $(BUILD)/$(package)_$(VERSION)_$$(dpkg --print-architecture).deb)
	STAGE=$(BUILD)/stage XDPLIMIT=$(BUILD)/xdplimit $< $(TEST_ARGS)

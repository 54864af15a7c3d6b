# What `make install` and the package put on a machine, tried in the lab.

INSTALL_TEST_SOURCES := $(wildcard tests/install/*.c) $(HARNESS_SOURCES)

$(BUILD)/tests/install: $(call suite_objects,sanitized,$(INSTALL_TEST_SOURCES))

test-install: $(BUILD)/tests/install deb-file $(call releases,0.1.1)
	tests/install/stage $(BUILD)/stage \
	    $(foreach package,xdplimit libnginx-mod-http-xdplimit, \
	    $(BUILD)/$(package)_$(VERSION)_$$(dpkg --print-architecture).deb)
	STAGE=$(BUILD)/stage XDPLIMIT=$(BUILD)/xdplimit $< $(SUITE_ARGS)

# The package under a real systemd, in a container on the lab's server.

SYSTEMD_TEST_SOURCES := $(wildcard tests/systemd/*.c) $(HARNESS_SOURCES)

$(BUILD)/tests/systemd: $(call suite_objects,sanitized,$(SYSTEMD_TEST_SOURCES))

test-systemd: $(BUILD)/tests/systemd deb-file $(call releases,0.2.0)
	PACKAGE=$(abspath $(BUILD))/xdplimit_$(VERSION)_$$(dpkg --print-architecture).deb \
	    XDPLIMIT=$(BUILD)/xdplimit tests/systemd/in-cgroup $< $(SUITE_ARGS)

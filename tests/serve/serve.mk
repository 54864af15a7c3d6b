# The daemon as its users run it: alone, behind nginx, Caddy and Traefik, and under Prometheus.

SERVE_SOURCES := $(wildcard tests/serve/*.c tests/e2e/harness/*.c user/util/*.c) $(SUPPORT_SOURCES)

MORE_TESTS += test-serve
.PHONY: test-serve
test-programs: $(BUILD)/tests/serve sanitized-module

$(BUILD)/tests/serve: $(SERVE_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

# NGINX (with its NGINX_SOURCE), CADDY and TRAEFIK may name other builds of those programs.
test-serve: $(BUILD)/tests/serve $(BUILD)/sanitized/xdplimit sanitized-module
	XDPLIMIT=$(BUILD)/sanitized/xdplimit NGINX_MODULE=$(NGINX_BUILD)/sanitized/$(MODULE_FILE) \
	    LIBASAN=$$($(CC) -print-file-name=libasan.so) \
	    NGINX_PROGRAM=$(or $(NGINX),nginx) CADDY=$(or $(CADDY),caddy) \
	    TRAEFIK=$(or $(TRAEFIK),$(BUILD)/traefik/bin/traefik) $< $(TEST_ARGS)

# The daemon as its users run it: alone, behind nginx, Caddy and Traefik, and under Prometheus.

SERVE_SOURCES := $(wildcard tests/serve/*.c) $(HARNESS_SOURCES)

$(BUILD)/tests/serve: $(call suite_objects,sanitized,$(SERVE_SOURCES))

quick-programs: sanitized-module

# NGINX (with its NGINX_SOURCE), CADDY and TRAEFIK may name other builds of those programs.
test-serve: $(BUILD)/tests/serve $(BUILD)/sanitized/xdplimit sanitized-module
	XDPLIMIT=$(BUILD)/sanitized/xdplimit NGINX_MODULE=$(NGINX_BUILD)/sanitized/$(MODULE_FILE) \
	    LIBASAN=$$($(CC) -print-file-name=libasan.so) \
	    NGINX_PROGRAM=$(or $(NGINX),nginx) CADDY=$(or $(CADDY),caddy) \
	    TRAEFIK=$(or $(TRAEFIK),$(BUILD)/traefik/bin/traefik) $< $(SUITE_ARGS)

# Three servers, a real Redis and nginx, in namespaces; and the strict script against the model.

CLUSTER_SOURCES := $(wildcard tests/cluster/*.c) $(HARNESS_SOURCES) $(MODEL_SOURCES)
CLUSTER_SKEW    := $(BUILD)/tests/skew.so

$(BUILD)/tests/cluster: $(call suite_objects,sanitized,$(CLUSTER_SOURCES))

quick-programs: $(CLUSTER_SKEW) nginx-module-file

$(CLUSTER_SKEW): tests/cluster/skew/skew.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) -shared -fPIC -o $@ $<

# REDIS=PATH names another build of redis-server.
test-cluster: $(BUILD)/tests/cluster $(BUILD)/sanitized/xdplimit $(CLUSTER_SKEW) \
              $(call releases,0.1.1) nginx-module-file
	XDPLIMIT=$(BUILD)/sanitized/xdplimit SKEW_LIBRARY=$(abspath $(CLUSTER_SKEW)) \
	    NGINX_MODULE=$(abspath $(BUILD)/$(MODULE_FILE)) $< $(SUITE_ARGS)

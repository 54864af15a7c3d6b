/* Tests that load BPF programs or make namespaces need root. */
#pragma once

/* Skips the calling test without root, or fails it when CI=true, where a skip would go unseen. */
void require_privilege(void);

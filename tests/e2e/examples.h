/* The policies in docs/examples. They are built in, as the emulated machines have no checkout. */
#pragma once

extern const char web_conf[], dns_conf[], game_conf[], router_conf[];

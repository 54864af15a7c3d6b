#include "cluster/scripts.h"

#define EMBED(name, path)                                                                          \
    extern const char(name)[];                                                                     \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection")

EMBED(round_lua, "user/cluster/round.lua");
EMBED(strict_lua, "user/cluster/strict.lua");

const char *script_text(enum script script)
{
    return script == SCRIPT_ROUND ? round_lua : strict_lua;
}

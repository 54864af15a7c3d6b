#include "json.h"

#include <ctype.h>
#include <jansson.h>

#include "assertions.h"
#include "command.h"
#include "util/memory.h"

static json_t *child(json_t *parent, const char *name)
{
    size_t index;
    json_t *element;

    if (!json_is_array(parent))
        return json_object_get(parent, name);
    if (isdigit((unsigned char)name[0]))
        return json_array_get(parent, strtoul(name, NULL, 10));
    json_array_foreach(parent, index, element) {
        const char *its_name = json_string_value(json_object_get(element, "name"));

        if (its_name && strcmp(its_name, name) == 0)
            return element;
    }
    return NULL;
}

static json_t *descend(json_t *value, const char *path)
{
    AUTO_FREE char *names = format_text("%s", path);

    for (char *rest = names; rest && value;)
        value = child(value, strsep(&rest, "."));
    return value;
}

long long json_integer_at(const char *document, const char *path)
{
    json_auto_t *root = json_loads(document, 0, NULL);
    const json_t *value = descend(root, path);

    cr_assert(json_is_integer(value), "no integer at %s in:\n%s", path, document);
    return json_integer_value(value);
}

const char *json_string_at(const char *document, const char *path)
{
    json_auto_t *root = json_loads(document, 0, NULL);
    const json_t *value = descend(root, path);

    cr_assert(json_is_string(value), "no string at %s in:\n%s", path, document);
    return text("%s", json_string_value(value));
}

/* Made-up lists in the shapes that publishers and firewalls give theirs. */
#include <zlib.h>

#include "fixture.h"
#include "policy/document/document.h"

POLICY_SUITE(list_layouts);

#define TWO_NETS  "192.0.2.0/24 198.51.100.0/24"
#define NET_HOST  "192.0.2.0/24 198.51.100.7"
#define TWO_HOSTS "192.0.2.7 198.51.100.7"
#define BOTH      "192.0.2.0/24 2001:db8::/32"

#define REGISTRY                                                                                   \
    "# made up\n2.3|examplenic|20260102|4|19830613|20260101|+1000\n"                               \
    "examplenic|*|asn|*|1|summary\nexamplenic|*|ipv4|*|2|summary\n"                                \
    "examplenic|JP|asn|64496|1|20020801|allocated\n"                                               \
    "examplenic|JP|ipv4|192.0.2.0|192|20110412|allocated\n"                                        \
    "examplenic|AU|ipv4|198.51.100.0|256|20110811|assigned\n"                                      \
    "examplenic|KR|ipv6|2001:db8::|32|19990813|allocated\n"
#define COUNTRIES                                                                                  \
    "start_ip,end_ip,country,country_name\n192.0.2.0,192.0.2.255,JP,Japan\n"                       \
    "198.51.100.0,198.51.100.255,US,United States\n"                                               \
    "2001:db8::,2001:db8:ffff:ffff:ffff:ffff:ffff:ffff,KR,\"Korea, Republic of\"\n"
#define CLOUD                                                                                      \
    "{'prefixes':[{'ip_prefix':'192.0.2.0/24','region':'a','service':'CDN'},"                      \
    "{'ip_prefix':'198.51.100.0/24','region':'b','service':'VM'}],"                                \
    "'ipv6_prefixes':[{'ipv6_prefix':'2001:db8::/32','region':'b','service':'CDN'}]}"
#define ALERTS                                                                                     \
    "[{'decisions':[{'scope':'Ip','value':'192.0.2.7'}],"                                          \
    "'source':{'ip':'192.0.2.7','range':'192.0.2.0/24','value':'192.0.2.7'}}]"

struct list_case {
    const char *content; /* in JSON, ' stands for " */
    const char *expected;
    const char *words;
};

#define LIST(content, expected)                                                                    \
    {                                                                                              \
        content, expected, ""                                                                      \
    }
#define PART(content, words, expected)                                                             \
    {                                                                                              \
        content, expected, words                                                                   \
    }

static enum result try_list(struct list_case list, unsigned form, struct policy **policy)
{
    AUTO_FREE char *content = format_text("%s", list.content);

    for (char *at = content; strchr("[{", *content) && (at = strchr(at, '\''));)
        *at = '"';
    put_saved_form("l", content, form);
    return try_policy(TEXT("tier t file l %s", list.words), NULL, policy);
}

static void assert_loaded(const struct list_case *cases, size_t count)
{
    for (size_t i = 0; i < count * SAVED_FORMS; i++) {
        const struct list_case list = cases[i / SAVED_FORMS];
        AUTO_POLICY *policy = NULL;
        const char *got = try_list(list, i % SAVED_FORMS, &policy) == RESULT_OK
                              ? TEXT("%s%s", entries_text(&policy->lists[0]), take_warnings())
                              : error_message();

        cr_expect(strcmp(got, list.expected) == 0, "%s\ngave: %s", list.content, got);
    }
}

Test(list_layouts, tables)
{
    static const struct list_case cases[] = {
        LIST(COUNTRIES, TWO_NETS " 2001:db8::/32"),
        LIST(REGISTRY, "192.0.2.0-192.0.2.191 198.51.100.0/24 2001:db8::/32"),
        LIST("192.0.2.0,192.0.2.255,ZZ\n198.51.100.0,198.51.100.255,ZZ\n", TWO_NETS),
        LIST("192.0.2.0 192.0.2.255\n198.51.100.7\n", NET_HOST),
        LIST("\"192.0.2.0\",\"192.0.2.255\",\"3221225984\",\"3221226239\",\"ZZ\"\n",
             "192.0.2.0/24"),
        LIST("# first\tlast\tbits\n192.0.2.0\t192.0.2.255\t24\n198.51.100.0\t198.51.100.255\t24\n",
             TWO_NETS),
        LIST("# Top "
             "blocks\nStart\tEnd\tNetblock\tAttacks\n192.000.002.000\t192.000.002.255\t24\t9\n",
             "192.0.2.0/24"),
        LIST("192.000.002.007\t41\t7\t2026-01-02\n198.051.100.007\t9\t1\t2026-01-02\n", TWO_HOSTS),
        LIST("land;IP from;IP to\nZZ;192.0.2.10;192.0.2.20\n", "192.0.2.10-192.0.2.20"),
        LIST("Version 2026.01.02.3\ncidr,first,last\n192.0.2.0/24,192.0.2.0,192.0.2.255\n",
             "192.0.2.0/24"),
        LIST("192.0.2.0 ; 192.0.2.255 ; ZZ\n198.51.100.0 ; 198.51.100.255\n", TWO_NETS),
        LIST("192.0.2.7 ; 192.0.2.9\n198.51.100.7 ; 203.0.113.1 is its peer\n", TWO_HOSTS),
        LIST("net,len,hits\n192.0.2.0,24,9\n198.51.100.0,24,2", TWO_NETS),
        LIST("address,length\n192.0.2.7,\n198.51.100.16,28\n", "192.0.2.7 198.51.100.16/28"),
        LIST("start end\n192.0.2.10 192.0.2.20\n", "192.0.2.10-192.0.2.20"),
        LIST("length,address\n24,192.0.2.0\n32,2001:db8::\n", BOTH),
        LIST("address,length\n192.0.2.0,24\n2001:db8::,32\n", BOTH),
        LIST("name,network,netmask\na,192.0.2.0,255.255.255.0\nb,198.51.100.7,255.255.255.255\n",
             NET_HOST),
        LIST("192.0.2.0,24\n198.51.100.7,32\n", NET_HOST),
        LIST("192.0.2.0 255.255.255.0\n198.51.100.7 255.255.255.255\n", NET_HOST),
        LIST("192.0.2.0,256\n198.51.100.0,256\n", TWO_NETS),
        LIST("# IP\tlists\n192.0.2.7\t24\n198.51.100.7\t8\n", TWO_HOSTS),
        LIST("ip,score\n192.0.2.0,24\n", "192.0.2.0"),
        LIST("ip,proto,length\n192.0.2.7,udp,28\n", "192.0.2.7"),
        LIST("192.0.2.7,note,203.0.113.1\n198.51.100.7 seen by 203.0.113.1\n", TWO_HOSTS),
        LIST("\"seen\",\"dst_ip\",\"port\"\n\"2026-01-02 03:04:05\",\"192.0.2.7\",\"443\"\n# END "
             "1\n",
             "192.0.2.7"),
        LIST("# \"seen\",\"id\",\"ioc\",\"link\"\n\"2026-01-02\", \"1\", \"192.0.2.7:443\", "
             "\"https://203.0.113.1/a\"\n",
             "192.0.2.7"),
        LIST("site,ip,note\nShop #12,192.0.2.7,was at 203.0.113.1\nb,,\nc,198.51.100.7,\n",
             TWO_HOSTS),
        LIST("host,ipv4,ipv6\na,192.0.2.0/24,2001:db8::/32\n", BOTH),
        LIST("192.0.2.0/24,GB,GB-EN,London,\n2001:db8::/32,,,,\n", BOTH),
        LIST("AS64496 | 192.0.2.7 | Example Net Of The North\nAS64497 | 198.51.100.7 | B\n",
             TWO_HOSTS),
        LIST("| net | why |\n|---|---|\n| 192.0.2.0/24 | a |\n| 198.51.100.7 | b |\n", NET_HOST),
        LIST("192.0.2.7#4#2#Malicious Host#ZZ\n198.51.100.7#4#2##\n", TWO_HOSTS),
        LIST("Example, Inc.:192.0.2.0-192.0.2.255\nA B C:198.51.100.0-198.51.100.255\n", TWO_NETS),
        LIST("192.000.002.000 - 192.000.002.255 , 000 , Example\n", "192.0.2.0/24"),
    };

    assert_loaded(cases, ARRAY_SIZE(cases));
}

Test(list_layouts, configurations)
{
    static const struct list_case cases[] = {
        LIST("ALL: 192.0.2.0/255.255.255.0\nsshd: 198.51.100.7\n", NET_HOST),
        LIST("sshd: 192.0.2.7, 198.51.100.7\n", TWO_HOSTS),
        LIST("ALL:192.0.2.0/24\nALL: [2001:db8::]/32\n", BOTH),
        LIST("192.0.2.7:1080\nsocks5://198.51.100.7:80\n[2001:db8::1]:443\n",
             TWO_HOSTS " 2001:db8::1"),
        LIST("create a hash:net family inet hashsize 1024\nadd a 192.0.2.0/24 timeout 24\n"
             "create b hash:net family inet6\nadd b 2001:db8::/32\n",
             BOTH),
        LIST("deny 192.0.2.0/24;\ndeny 198.51.100.7; # was 203.0.113.1\nallow all;\n", NET_HOST),
        LIST("geo $bad {\n default 0;\n 192.0.2.0/24 1;\n 198.51.100.7 1;\n}\n", NET_HOST),
        LIST("table ip t {\n\tset s {\n\t\ttype ipv4_addr\n\t\telements = { 192.0.2.0/24, "
             "192.0.2.0/24,\n"
             "\t\t\t     198.51.100.7 }\n\t}\n}\n",
             NET_HOST),
        LIST("define a = {\n192.0.2.0/24,\n}\ndefine b = {\n2001:db8::/32\n}\n", BOTH),
        LIST("add element inet f s { 192.0.2.7 timeout 1h, 198.51.100.7 timeout 2h }\n", TWO_HOSTS),
        LIST("*filter\n:INPUT ACCEPT [0:0]\n-A INPUT -s 192.0.2.0/24 -j DROP\n-A INPUT -s "
             "198.51.100.7/32 -j DROP\nCOMMIT\n",
             NET_HOST),
        LIST("/ip firewall address-list\nadd list=bad address=192.0.2.0/24\nadd list=bad "
             "address=198.51.100.7\n",
             NET_HOST),
        LIST("access-list 9 deny ip 192.0.2.0 0.0.0.255 any\naccess-list 9 deny ip host "
             "198.51.100.7 any\n",
             NET_HOST),
        LIST("alert ip [192.0.2.7,198.51.100.7] any -> any any (sid:1;)\n", TWO_HOSTS),
        LIST("ip route 192.0.2.0 255.255.255.0 Null0\n", "192.0.2.0/24"),
        LIST("<RequireAll>\nRequire all granted\nRequire not ip 192.0.2.0/24\nRequire not ip "
             "198.51.100.7\n</RequireAll>\n",
             NET_HOST),
        LIST("Order allow,deny\nDeny from 192.0.2.0/24\nDeny from 198.51.100.7\n", NET_HOST),
        LIST("payload:\n  - '192.0.2.0/24'\n  - 2001:db8::/32\n", BOTH),
        LIST("v=spf1 ip4:192.0.2.0/24 ip4:198.51.100.7 ip4:198.51.100.7 ip6:2001:db8::/32 ~all\n",
             NET_HOST " 2001:db8::/32"),
        LIST("192.0.2.0/24 198.51.100.0/24\n", TWO_NETS),
        LIST("192.0.2.7,198.51.100.7,203.0.113.7", TWO_HOSTS " 203.0.113.7"),
        LIST("ExitNode 0011BD2485AD45D984EC4159C88FC066E5E3300E\nPublished 2026-01-02 03:04:05\n"
             "ExitAddress 192.0.2.7 2026-01-02 04:00:00\nExitNode 00\nExitAddress 198.51.100.7 "
             "2026-01-02 04:00:00\n",
             TWO_HOSTS),
        LIST("     41 192.0.2.7\n      9 198.51.100.7\n", TWO_HOSTS),
        LIST("192.0.2.7/24\n224.0.0.0/3", "192.0.2.0/24 224.0.0.0/3"),
    };

    assert_loaded(cases, ARRAY_SIZE(cases));
}

Test(list_layouts, json)
{
    static const struct list_case cases[] = {
        LIST("{'network':'192.0.2.0/24'}\n{'network':'198.51.100.7'}\n", NET_HOST),
        LIST(
            "{'meta':{'version':'10.0.19041.1'},'data':[{'ip':'192.0.2.7'},{'ip':'198.51.100.7'}]}",
            TWO_HOSTS),
        LIST("{'hooks':['192.0.2.0/24'],'importer':['198.51.100.7'],'url':'https://203.0.113.1/'}",
             NET_HOST),
        LIST("{'office':'192.0.2.0/24','lab':'198.51.100.0/24'}", TWO_NETS),
        LIST("{'192.0.2.7':{'hits':1},'198.51.100.7':{'hits':2}}", TWO_HOSTS),
        LIST("[{'v4':'192.0.2.7','v6':'2001:db8::1'}]", "192.0.2.7 2001:db8::1"),
        LIST("[{'cidr':'192.0.2.0/24'},{'ip':'198.51.100.7'}]", NET_HOST),
        LIST("{'start_ip':'192.0.2.0','end_ip':'192.0.2.255','country':'ZZ'}\n", "192.0.2.0/24"),
        LIST("{'items':[{'network':'192.0.2.0','mask_len':24,'cidr':'192.0.2.0/"
             "24','mask':'255.255.255.0'},"
             "{'network':'2001:db8::','mask_len':32,'cidr':'2001:db8::/32','mask':'ffff:ffff::'}]}",
             BOTH),
        LIST("[['192.0.2.0','192.0.2.255'],['198.51.100.0',24]]", TWO_NETS),
        LIST(
            "{'errors':[],'result':{'ipv4_cidrs':['192.0.2.0/24'],'ipv6_cidrs':['2001:db8::/32']}}",
            BOTH),
    };

    assert_loaded(cases, ARRAY_SIZE(cases));
}

Test(list_layouts, column_and_where)
{
    static const struct list_case cases[] = {
        PART(COUNTRIES, "where country=JP,KR", BOTH),
        PART(COUNTRIES, "where Country=jp column start_ip", "192.0.2.0/24"),
        PART(COUNTRIES, "where country_name=\"United States\",Japan", TWO_NETS),
        PART(COUNTRIES, "where \"country_name=Korea, Republic of\"", "2001:db8::/32"),
        PART(REGISTRY, "where 2=JP,KR", "192.0.2.0-192.0.2.191 2001:db8::/32"),
        PART(REGISTRY, "column 4 where 2=JP", "192.0.2.0-192.0.2.191"),
        PART("192.0.2.0,192.0.2.255,JP\n198.51.100.0,198.51.100.255,US\n", "where 3=JP",
             "192.0.2.0/24"),
        PART("src,dst\n192.0.2.7,198.51.100.7\n", "column dst", "198.51.100.7"),
        PART("src,dst\n192.0.2.7,198.51.100.7\n", "column src,dst", TWO_HOSTS),
        PART("192.0.2.10 192.0.2.20\n", "column 1-2", "192.0.2.10-192.0.2.20"),
        PART("192.0.2.16,x,28\n", "column 1/3", "192.0.2.16/28"),
        PART("# Feed\n# Seen,Source IP,Target\n#\n2026-01-02,192.0.2.7,203.0.113.1\n",
             "column \"source ip\"", "192.0.2.7"),
        PART("type,value\ndomain,a.example\nip,192.0.2.7\n", "where type=ip", "192.0.2.7"),
        PART("allow 192.0.2.7;\ndeny 192.0.2.0/24;\n", "where 1=deny", "192.0.2.0/24"),
        PART(CLOUD, "where service=CDN", BOTH),
        PART(CLOUD, "where service=CDN where region=b", "2001:db8::/32"),
        PART(CLOUD, "column ip_prefix", TWO_NETS),
        PART(ALERTS, "column ip", "192.0.2.7"),
        PART(ALERTS, "column source.range", "192.0.2.0/24"),
        PART("{'values':[{'name':'A','properties':{'addressPrefixes':['192.0.2.0/24']}},"
             "{'name':'B','properties':{'addressPrefixes':['198.51.100.0/24']}}]}",
             "where name=A", "192.0.2.0/24"),
        PART("[{'ip':'192.0.2.7','as':{'n':64496},'tags':['a','b']},{'ip':'198.51.100.7','as':{'n':"
             "1}}]",
             "where n=64496 where tags=b", "192.0.2.7"),
        PART("{'a':{'net':'192.0.2.0/24','city':'Zürich'},'b':{'net':'198.51.100.0/24'}}",
             "where city=Zürich", "192.0.2.0/24"),
    };

    assert_loaded(cases, ARRAY_SIZE(cases));
}

Test(list_layouts, refusals_name_the_cause)
{
    static const struct list_case cases[] = {
        LIST("192.0.2.0/24\n203.0.113.0/2",
             "l:2: the prefix length in 203.0.113.0/2 looks cut short"),
        LIST("deny 2001:db8::/4\n", "looks cut short"),
        LIST("192.0.2.0/24\n192.0.0.0/2", "looks cut short"),
        LIST("address,length\n192.0.2.0,24\n203.0.113.0,2", "looks cut short"),
        LIST("address,length\n192.0.2.0,24\n192.0.0.0,2", "l:3: the last line looks cut"),
        LIST("192.0.2.0/24\n203.0.113.0/0\n", "l:2: the prefix length in 203.0.113.0/0"),
        LIST("address,length\n192.0.2.0,24\n198.51.100.0,#N/A\n", "'#N/A' is a bad prefix"),
        LIST("first,last\n192.0.2.0,#REF!\n", "'#REF!' is not the last address"),
        LIST("ip,note\n192.0.2.7,\"hit\n203.0.113.9 twice\"\n", "l:2: a quote is not closed"),
        LIST("192.0.2.0,192.0.2.255\n198.51.100.0,198.51.1", "l:2: '198.51.1' is not"),
        LIST("set s {\n elements = { 192.0.2.0/24,\n 198.51.100.7", "never closed"),
        LIST("127.0.0.1 localhost\n0.0.0.0 ads.example\n", "l:2: this is a hosts file"),
        LIST("<p>Your IP:\n203.0.113.9\n</p>", "web page"),
        LIST("Too many requests from 203.0.113.9, try later\n", "no entry up to here"),
        LIST("{'error':'slow down','ip':'203.0.113.9'}", "reports an error"),
        LIST("ALL: 192.0.2.\n", "'192.0.2.' is not"),
        LIST("ALL: 10.\nALL: 192.0.2.7\n", "'10.' is not"),
        LIST("add a 192.0.2.7\nadd a 192.0.2.300\n", "l:2: '192.0.2.300' is not"),
        LIST("add a 192.0.2.0/24\nadd a 192.0.2.7 nomatch\n", "'nomatch' makes an exception"),
        LIST("192.0.2.0/24\n!192.0.2.7\n", "makes an exception"),
        LIST("allow 192.0.2.7;\ndeny 192.0.2.0/24;\n", "some lines say 'allow' and others 'deny'"),
        LIST("action,net\nallow,192.0.2.7\ndeny,192.0.2.0/24\n", "some lines say"),
        LIST("src,dst\n192.0.2.7,198.51.100.7\n", "several columns hold addresses: src, dst;"),
        LIST("seen,ip,asn,route\nx,192.0.2.7,64496,192.0.2.0/24\n", "addresses: ip, route;"),
        LIST("192.0.2.10 192.0.2.20\n", "1 (192.0.2.10), 2 (192.0.2.20)"),
        LIST("-A INPUT -s 192.0.2.7 -d 198.51.100.7 -j DROP\n", "several columns"),
        LIST("type,value\nip,192.0.2.7\ndomain,a.example\n", "l:3: 'a.example' is not"),
        LIST("address,length\n192.0.2.0,n/a\n", "'n/a' is a bad prefix length"),
        LIST("note,ip\na,192.0.2.7\n\"b\nc\",198.51.100.7\n", "l:3: a quote is not closed"),
        LIST("// made up\n{\n\"ip\": \"192.0.2.7\"\n}\n", "l:3: this is JSON with something"),
        LIST("192.0.2.0,192.0.2.255,ZZ\n198.51.100.0,198.51.100.25",
             "l:2: the last line looks cut"),
        LIST("first,last\n192.0.2.20,192.0.2.10\n", "is no range"),
        LIST(ALERTS, "several fields hold addresses: decisions.value, source.ip, source.range"),
        LIST("{'ip':'192.0.2.7','asn':{'route':'192.0.2.0/24'}}\n", "several fields"),
        LIST("{'caller':'203.0.113.9','list':['192.0.2.0/24']}", "several fields"),
        LIST("['192.0.2.7','192.0.2.300']", "'192.0.2.300' is not"),
        PART(COUNTRIES, "where land=JP",
             "no column 'land'; use one of: start_ip, end_ip, country,"),
        PART(COUNTRIES, "where country=XX", "no entry with where country=XX"),
        PART(COUNTRIES, "column country", "'JP' is not"),
        PART("192.0.2.0/24,JP\n", "where country=JP", "use one of: 1 (192.0.2.0/24), 2 (JP)"),
        PART(CLOUD, "where zone=a", "no field 'zone'; use one of:"),
        PART(CLOUD, "column region", "use one of: prefixes.ip_prefix, ipv6_prefixes.ipv6_prefix"),
        PART(COUNTRIES, "where country", "cannot follow 'where'"),
        PART(COUNTRIES, "column 1 column 2", "given twice"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY *policy = NULL;
        const enum result result = try_list(cases[i], 0, &policy);

        cr_expect(result == RESULT_BAD_INPUT && strstr(error_message(), cases[i].expected),
                  "%s\ngave: %s", cases[i].content,
                  policy ? entries_text(&policy->lists[0]) : error_message());
    }
}

Test(list_layouts, what_is_left_out_is_warned_of)
{
    static const struct list_case cases[] = {
        LIST("Blocked at 203.0.113.1\n192.0.2.7\n", "l:1: read as a title"),
        PART(COUNTRIES, "where country=JP,UK", "no row has country=UK"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY *policy = NULL;

        ASSERT_OK(try_list(cases[i], 0, &policy));
        ASSERT_COUNT(policy->lists[0].entries.count, 1);
        ASSERT_CONTAINS(take_warnings(), cases[i].expected);
    }
}

Test(list_layouts, lines_past_the_sample_keep_to_its_layout)
{
    AUTO_POLICY *policy = policy_new();
    FILE *out = fopen("l", "we");

    for (unsigned i = 0; i < 2048; i++)
        fprintf(out, "10.%1$u.%2$u.0,10.%1$u.%2$u.255,ZZ\n", i / 256, i % 256);
    MUST(fflush(out) == 0);
    must_type(policy, "deny file l");
    ASSERT_COUNT(policy->lists[0].entries.count, 2048);
    cr_assert(strstr(entries_text(&policy->lists[0]), "10.7.255.0/24"));
    MUST(fputs("192.0.2.9,192.0.2.1,ZZ\n", out) >= 0 && fclose(out) == 0);
    assert_bad_input(try_typed(policy, NULL, "deny file l"), "l:2049: 192.0.2.9 to 192.0.2.1");
}

Test(list_layouts, gzip)
{
    AUTO_POLICY *policy = policy_new();

    for (int member = 0; member <= 1; member++) {
        gzFile out = gzopen("l", "ab");

        MUST(gzputs(out, member ? "198.51.100.7\n" : "192.0.2.0/24\n") > 0 && !gzclose(out));
    }
    must_type(policy, "deny file l");
    ASSERT_TEXT(entries_text(&policy->lists[0]), NET_HOST);
    MUST(truncate("l", 25) == 0);
    assert_bad_input(try_typed(policy, NULL, "deny file l"), "gzip data is damaged or cut short");
}

Test(list_layouts, a_selection_is_shown_stored_and_removed)
{
    static const char shown[] =
        "deny file l column start_ip where \"country_name=United States\",Japan\n"
        "deny file l where country=KR\n";

    put_file("l", COUNTRIES);

    AUTO_POLICY *policy = policy_of(shown);
    AUTO_POLICY *opened = NULL;
    CLEANUP(document_free) struct document document = document_from_policy(policy);

    ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &opened));
    ASSERT_TEXT(policy_text(opened), shown);
    ASSERT_TEXT(entries_text(&opened->lists[0]), TWO_NETS);
    ASSERT_OK(
        statement_apply(opened, NULL, 7,
                        (char *[]){"deny", "file", "l", "where", "country_name=United States,Japan",
                                   "column", "start_ip"}));
    ASSERT_TEXT(difference_text(policy, opened), "");
    must_type(opened, "remove deny file l where country=KR");
    ASSERT_TEXT(difference_text(policy, opened), "- deny file l where country=KR\n");
    must_type(opened, "deny file l where country=JP");
    ASSERT_TEXT(policy_text(opened), "deny file l where country=JP\n");
    must_type(policy, "remove deny file l");
    ASSERT_TEXT(policy_text(policy), "");
}

/* Makes a leak fail its test. LeakSanitizer's own check runs at exit, when Criterion has already
 * counted the test as passed. The linker's --wrap routes each test body through here. */
#ifdef __SANITIZE_ADDRESS__

#include <criterion/criterion.h>
#include <sanitizer/lsan_interface.h>

void __real_criterion_internal_test_main(void (*test)(void));
void __wrap_criterion_internal_test_main(void (*test)(void));

static void (*body)(void *parameter);

/* Criterion passes a parameter to parameterized tests only; the others ignore it. */
static void run_then_check(void *parameter)
{
    body(parameter);
    if (__lsan_do_recoverable_leak_check())
        cr_assert_fail("the test leaked memory; the report is above");
}

void __wrap_criterion_internal_test_main(void (*test)(void))
{
    body = (void (*)(void *))test;
    __real_criterion_internal_test_main((void (*)(void))run_then_check);
}

#endif

/*
 * A QEMU plugin that counts the aarch64 instructions and barriers of replay's rounds.
 *
 * replay reads the clock before and after each round, and then twice around nothing. Each reading
 * is an ISB and then a read of CNTVCT_EL0, so those divide the run. A lone ISB does not, since a
 * spinning lock has them. It runs on one thread while the model is stepped.
 */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

/* Debian has no package of qemu-plugin.h. This is version 1 of its interface, as in QEMU 7 and 8. */
struct block;
struct instruction;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_insn_exec_cb(struct instruction *instruction,
                                            void (*call)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*call)(uint64_t, void *), void *data);
size_t qemu_plugin_tb_n_insns(const struct block *block);
struct instruction *qemu_plugin_tb_get_insn(const struct block *block, size_t index);
const void *qemu_plugin_insn_data(const struct instruction *instruction);

int qemu_plugin_version = 1;

enum kind { OTHER, BARRIER, ISB, COUNTER_READ };
enum phase { PREPARING, ROUND, BETWEEN, EMPTY_ROUND, PHASES };

static uint64_t counts[PHASES][ISB];
static _Thread_local enum phase phase;
/* Counts down from an ISB, since the compiler may put a few instructions before the read. */
static _Thread_local unsigned near_isb;

static enum kind kind_of(uint32_t code)
{
    /* MRS, to any register. */
    if ((code & ~0x1fu) == 0xd53be040)
        return COUNTER_READ;
    /* Without the field that says what a barrier orders. */
    switch (code & ~0xf00u) {
    case 0xd50330df:
        return ISB;
    case 0xd50330bf: /* DMB */
    case 0xd503309f: /* DSB */
        return BARRIER;
    default:
        return OTHER;
    }
}

static void on_execute(unsigned cpu, void *data)
{
    enum kind kind = (enum kind)(uintptr_t)data;

    (void)cpu;
    if (kind == COUNTER_READ && near_isb > 0)
        phase = (phase + 1) % PHASES;
    else if (phase != PREPARING)
        counts[phase][kind == BARRIER ? BARRIER : OTHER]++;
    near_isb = kind == ISB ? 4 : near_isb - (near_isb > 0);
}

static void on_translate(uint64_t id, struct block *block)
{
    (void)id;
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++) {
        struct instruction *instruction = qemu_plugin_tb_get_insn(block, index);
        uint32_t code;

        memcpy(&code, qemu_plugin_insn_data(instruction), sizeof code);
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_execute, 0,
                                               (void *)(uintptr_t)kind_of(code));
    }
}

static void on_end(uint64_t id, void *data)
{
    uint64_t barriers = counts[ROUND][BARRIER];

    (void)id, (void)data;
    printf("%" PRIu64 " %" PRIu64 "\n",
           counts[ROUND][OTHER] + barriers - counts[EMPTY_ROUND][OTHER], barriers);
    fflush(stdout);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    (void)info, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    qemu_plugin_register_atexit_cb(id, on_end, NULL);
    return 0;
}

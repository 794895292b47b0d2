// Branches, calls, and the stack.
#include "vgpu/execute/checks/races.h"
#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/instructions/opcodes.h"

namespace ridge::vgpu {
namespace {

using Kind = ptx::Operand::Kind;

void branch(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.jump(instruction, static_cast<uint32_t>(instruction.immediate), lanes);
}

uint32_t label_of(Decoder& decoder, const ptx::Operand& operand) {
  if (operand.kind != Kind::kLabel) decoder.fail("expected a label");
  return operand.index;
}

void decode_bra(Decoder& decoder) {
  decoder.accept("uni");
  decoder.use(branch, Pipe::kControl);
  decoder.instruction().control = Control::kBranch;
  decoder.instruction().immediate = label_of(decoder, decoder.take());
}

// Calls visit(value, lanes) for each value that an operand has among `lanes`.
template <class Visit>
void for_each_value(const Warp& warp, const Operand& operand, Mask lanes, Visit visit) {
  while (lanes != 0) {
    const uint64_t value = warp.value(operand, first_lane(lanes));
    const Mask same = lanes & lanes_where([&](int lane) { return warp.value(operand, lane) == value; });
    lanes &= ~same;
    visit(value, same);
  }
}

void branch_by_table(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Function& function = *warp.frame().function;
  const std::vector<uint32_t>& table = function.branch_tables[instruction.immediate];
  for_each_value(warp, instruction.operands[0], lanes, [&](uint64_t index, Mask same) {
    if (index >= table.size()) {
      warp.report_fatal({FindingKind::kTrap, &instruction, first_lane(same)}, "index {} is past the {} branch targets",
                        index, table.size());
    }
    if (same == warp.active()) return warp.jump(instruction, table[index], same);
    warp.suspend(same, &function.code[table[index]], Wait::kNone);
  });
}

void decode_brx(Decoder& decoder) {
  decoder.require({"idx"});
  decoder.accept("uni");
  decoder.use(branch_by_table, Pipe::kControl);
  decoder.read(Type::kU32);
  const ptx::Operand& labels = decoder.take();
  if (labels.kind != Kind::kLabelTable) decoder.fail("expected the label of a .branchtargets list");
  std::vector<std::vector<uint32_t>>& tables = decoder.function().branch_tables;
  decoder.instruction().control = Control::kTable;
  decoder.instruction().immediate = static_cast<int64_t>(tables.size());
  std::vector<uint32_t>& table = tables.emplace_back();
  for (const ptx::Operand& label : decoder.items_of(labels)) table.push_back(label_of(decoder, label));
}

bool same_sizes(const std::vector<Slot>& a, const std::vector<Slot>& b) {
  return std::ranges::equal(a, b, {}, &Slot::bytes, &Slot::bytes);
}

void call(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Function>& functions = warp.launch().kernel.program->functions;
  const CallSite& site = warp.frame().function->calls[instruction.immediate];
  for_each_value(warp, instruction.operands[0], lanes, [&](uint64_t address, Mask same) {
    const Site where{FindingKind::kTrap, &instruction, first_lane(same), address};
    const uint64_t index = (address - window_address(kFunctionWindow)) / kFunctionSpacing;
    if (address % kFunctionSpacing != 0 || index >= functions.size() || !functions[index].callable) {
      warp.report_fatal(where, "the call is to an address that is no function");
    }
    const Function& callee = functions[index];
    if (!same_sizes(site.slots.parameters, callee.slots.parameters) ||
        !(site.slots.results.empty() || same_sizes(site.slots.results, callee.slots.results))) {
      warp.report_fatal(where, "the call does not match the parameters of {}", callee.name);
    }
    warp.call(instruction, callee, same);
  });
}

std::vector<Slot> take_slots(Decoder& decoder) {
  std::vector<Slot> slots;
  if (decoder.operands_left() == 0 || decoder.peek().kind != Kind::kList) return slots;
  for (const ptx::Operand& item : decoder.items_of(decoder.take())) {
    if (item.kind != Kind::kVariable || decoder.symbol_of(item)->kind != Symbol::Kind::kFrame) {
      decoder.fail("only .param variables may be passed to a function");
    }
    slots.push_back({static_cast<uint32_t>(decoder.symbol_of(item)->value),
                     static_cast<uint32_t>(decoder.source().variables[item.index].bytes)});
  }
  return slots;
}

void decode_call(Decoder& decoder) {
  decoder.accept("uni");
  decoder.use(call, Pipe::kControl);
  CallSite site;
  site.slots.results = take_slots(decoder);
  const ptx::Operand& callee = decoder.peek();
  decoder.read(Type::kB64);
  site.slots.parameters = take_slots(decoder);
  if (callee.kind != Kind::kFunction) {
    decoder.take();  // the prototype
  } else if (const ptx::Function& function = decoder.linker().module().functions[callee.index]; function.is_kernel) {
    decoder.fail(fmt::format("{} is a kernel, which cannot be called", callee.name));
  } else if (function.has_body) {
    site.callee = static_cast<int>(callee.index);
  } else {
    const Handler builtin = find_builtin(decoder, callee.name, site.slots);
    if (builtin == nullptr) decoder.fail(fmt::format("the function {} is not defined in this module", callee.name));
    decoder.instruction().run = builtin;
    site.callee = static_cast<int>(callee.index);
  }
  decoder.instruction().immediate = static_cast<int64_t>(decoder.function().calls.size());
  decoder.function().calls.push_back(std::move(site));
}

template <Handler kLeave>
void decode_leave(Decoder& decoder) {
  decoder.accept("uni");
  decoder.use(kLeave, Pipe::kControl);
  decoder.instruction().control = Control::kLeave;
}

void leave_function(Warp& warp, const Instruction& /*instruction*/, Mask lanes) { warp.return_from_call(lanes); }
void leave_kernel(Warp& warp, const Instruction& /*instruction*/, Mask lanes) { warp.exit(lanes); }
void trap(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.report_fatal({FindingKind::kTrap, &instruction, first_lane(lanes)}, "the thread executes {}",
                    instruction.opcode);
}

void decode_nanosleep(Decoder& decoder) {
  decoder.use(do_nothing, Pipe::kControl);
  decoder.read(decoder.type({Type::kU32}));
}

void decode_pmevent(Decoder& decoder) {
  decoder.accept("mask");
  decoder.use(do_nothing, Pipe::kControl);
  decoder.take_integer(0, UINT16_MAX);
}

void decode_setmaxnreg(Decoder& decoder) {
  decoder.require({"inc", "dec"});
  decoder.require({"sync"});
  decoder.require({"aligned"});
  decoder.type({Type::kU32});
  decoder.use(do_nothing, Pipe::kControl);
  if (decoder.take_integer(24, 256) % 8 != 0) decoder.fail("the number of registers must be a multiple of 8");
}

// Kernels run one after another, so there is nothing to wait for; the race detector checks what a card would allow.
void wait_for_earlier_grids(Warp& warp, const Instruction& /*instruction*/, Mask /*lanes*/) {
  warp.order.known.waited = true;
}

void launch_dependents(Warp& warp, const Instruction& /*instruction*/, Mask /*lanes*/) {
  if (RaceDetector* races = warp.races()) races->trigger_dependents(warp, false);
}

void decode_griddepcontrol(Decoder& decoder) {
  decoder.use(decoder.require({"wait", "launch_dependents"}) == 0 ? wait_for_earlier_grids : launch_dependents,
              Pipe::kSync);
}

// The lanes of a frame share one stack pointer, so each gets as much as the one that asks for most.
void allocate_on_stack(Warp& warp, const Instruction& instruction, Mask lanes) {
  uint64_t bytes = 0;
  for (const int lane : EachLane(lanes)) bytes = std::max(bytes, warp.value(instruction.operands[1], lane));
  const uint32_t address = warp.grow_frame(instruction, bytes, static_cast<uint32_t>(instruction.immediate), lanes);
  for (const int lane : EachLane(lanes)) warp.set_value(instruction.operands[0], lane, address);
}

void decode_alloca(Decoder& decoder) {
  const Type type = decoder.type({Type::kU32, Type::kU64});
  decoder.use(allocate_on_stack, Pipe::kControl);
  decoder.write(type);
  decoder.read(type);
  decoder.instruction().immediate = decoder.operands_left() > 0 ? decoder.take_integer(1, 1 << 16) : 8;
}

void save_stack(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (const int lane : EachLane(lanes)) warp.set_value(instruction.operands[0], lane, warp.frame().top);
}

void restore_stack(Warp& warp, const Instruction& instruction, Mask lanes) {
  Frame& frame = warp.frame();
  if (lanes != frame.lanes) return;
  uint64_t top = frame.base + frame.function->frame_bytes;
  for (const int lane : EachLane(lanes)) top = std::max(top, warp.value(instruction.operands[0], lane));
  frame.top = static_cast<uint32_t>(std::min<uint64_t>(top, frame.top));
}

void decode_stack_pointer(Decoder& decoder) {
  const Type type = decoder.type({Type::kU32, Type::kU64});
  const bool saves = decoder.name() == "stacksave";
  decoder.use(saves ? save_stack : restore_stack, Pipe::kControl);
  saves ? decoder.write(type) : decoder.read(type);
}

constexpr auto kControlOpcodes = std::to_array<Opcode>({{"bra", decode_bra},
                                                        {"brx", decode_brx},
                                                        {"call", decode_call},
                                                        {"ret", decode_leave<leave_function>},
                                                        {"exit", decode_leave<leave_kernel>},
                                                        {"trap", decode_leave<trap>},
                                                        {"brkpt", decode_leave<trap>},
                                                        {"nanosleep", decode_nanosleep},
                                                        {"pmevent", decode_pmevent},
                                                        {"setmaxnreg", decode_setmaxnreg},
                                                        {"griddepcontrol", decode_griddepcontrol},
                                                        {"alloca", decode_alloca},
                                                        {"stacksave", decode_stack_pointer},
                                                        {"stackrestore", decode_stack_pointer}});

}  // namespace

Instruction hidden_jump() {
  return {.run = branch, .hidden = true, .pipe = Pipe::kControl, .control = Control::kBranch, .opcode = "bra"};
}

Opcodes control_opcodes() { return kControlOpcodes; }

}  // namespace ridge::vgpu

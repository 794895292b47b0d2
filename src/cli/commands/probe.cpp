#include "perf/probe/probe.h"

#include "base/atomic_file.h"
#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/engine_arguments.h"
#include "cli/letter_case.h"
#include "cli/report_file.h"
#include "perf/probe/findings.h"

namespace ridge::cli {
namespace {

namespace fs = std::filesystem;
namespace probe = perf::probe;

void print_warnings(const hardware::Profile& profile) {
  for (const std::string& warning : profile.card.warnings) fmt::print(stderr, "warning: {}\n", warning);
}

// A profile with warnings goes beside the device's own, which stays as it is. The results have been printed by now.
void store(const probe::Result& result) {
  fs::path path = hardware::stored_profile_path(result.key);
  if (path.empty()) throw IoError("there is nowhere to keep the profile: give -o FILE, or set HOME or XDG_CACHE_HOME");
  const bool sound = result.profile.card.warnings.empty();
  if (!sound) path.replace_extension(".doubtful.json");
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) throw IoError("cannot make {}: {}. Give -o FILE", path.parent_path().string(), error.message());
  write_file_atomically(path, hardware::profile_text(result.profile));
  fmt::print(stderr, "Saved {}, which \"% of limit\" {}\n", path.string(), sound ? "now uses" : "will not use");
}

class ProbeCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Measure what this machine's GPU or CPU can do, and save its profile");
    arguments.option("--device", device_, "auto, cpu, cuda[:N] or virtual:CARD (default: auto)");
    arguments.option("-t,--threads", options_.backend.threads, "CPU threads (default: the cores that Ridge may use)");
    declare_instruction_set(arguments, options_.backend.instruction_set);
    output_.declare(arguments, "-o,--output", "Write the profile here (default: Ridge's cache, for \"% of limit\")");
    html_.declare(arguments, "--html", "Also write a report that draws each experiment");
    arguments.flag("--json", json_, "Print the profile instead of the summary");
    arguments.option("--from", from_, "Measure nothing, and show this profile, or that of h100-sxm or h200");
    arguments.list("--disable", disabled_, "Use older kernels: sm90, sm80, avx512 or avx2");
    arguments.flag("--quick", options_.quick, "Only check that the experiments run, at tiny sizes");
    arguments.examples(
        "  ridge probe\n  ridge probe --device cpu --html cpu.html\n  ridge probe -o card.json\n"
        "  ridge probe --from h100-sxm --html h100.html");
  }

  int run() override {
    if (from_ && (device_ || options_.quick || options_.backend.threads != 0 || !disabled_.empty())) {
      throw UsageError("--from measures nothing, so it takes no --device, -t, --disable or --quick");
    }
    refuse_overwriting({output_.named(), html_.named()});
    refuse_overwriting({html_.named()}, {{"--from", from_.value_or("")}});
    output_.open();
    html_.open();

    const probe::Result result = from_ ? probe::Result{hardware::resolve_profile(*from_)} : measure();
    save(output_, [&] { return hardware::profile_text(result.profile); });
    save(html_, [&] { return probe::page(result.profile); });
    write_output(json_ ? hardware::profile_text(result.profile) : probe::summary(result.profile));
    print_warnings(result.profile);
    if (!output_.is_given() && !options_.quick && !result.key.empty()) store(result);
    return 0;
  }

 private:
  probe::Result measure() {
    for (const std::string& name : disabled_) options_.backend.disabled.insert(lower_case(name));
    options_.progress = terminal_progress();
    probe::Result result = probe::probe_device(device_.value_or("auto"), options_);
    clear_progress();
    if (!result.note.empty()) fmt::print(stderr, "note: {}\n", result.note);
    return result;
  }

  static void save(ReportFile& file, const std::function<std::string()>& contents) {
    file.write(contents);
    if (file.is_given()) fmt::print(stderr, "Saved {}\n", file.named().path);
  }

  probe::Options options_;
  std::optional<std::string> device_;
  ReportFile output_, html_;
  std::optional<std::string> from_;
  std::vector<std::string> disabled_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_probe_command() { return std::make_unique<ProbeCommand>(); }

}  // namespace ridge::cli

#include <sys/resource.h>

#include <numeric>

#include "cache/tiers/disk_tier.hpp"
#include "cache/tiers/host_tier.hpp"
#include "cache/tiers/open_tiers.hpp"
#include "cache/tiers/store_tier.hpp"
#include "tests/cache/tiers/local_stores.hpp"

using namespace troupe;
using namespace troupe::test;
using namespace std::chrono_literals;
namespace fs = std::filesystem;
using places = std::vector<std::size_t>;

namespace {

constexpr std::int64_t three_records = 3 * record_bytes;
/// A busy machine must not look like a failing store.
constexpr store_timing patient = {.timeout = 20s, .first_rest = 1ms};

std::vector<block_name> names_of(const numbers& wanted) {
  std::vector<block_name> names(wanted.size());
  std::ranges::transform(wanted, names.begin(), name_of);
  return names;
}

void write(tier& target, const numbers& blocks) {
  std::vector<block_record> records;
  for (const int number : blocks) {
    records.push_back(record_of(number));
  }
  target.write(records);
}

places refresh(tier& target, const numbers& blocks) {
  return target.refresh(names_of(blocks), record_bytes);
}

/// Which of the blocks 0 to 9 it gives back.
numbers held_by(tier& source) {
  numbers held;
  for (const auto& record : source.read(names_of({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}), record_bytes)) {
    if (record) {
      held.push_back(record->name()[0]);
      CHECK(std::ranges::equal(record->bytes(), record_of(held.back()).bytes()));
    }
  }
  return held;
}

std::string text_of(const block_record& record) {
  return {reinterpret_cast<const char*>(record.bytes().data()), record.bytes().size()};
}

/// What must not pass for block 1.
std::vector<std::string> damaged_records() {
  const std::string sound = text_of(record_of(1));
  std::string flipped = sound;
  flipped[500] ^= 1;
  return {flipped, sound.substr(0, 500), sound + "x", text_of(record_of(2)),
          text_of(record_of(1, payload_bytes - 1))};
}

fs::path file_of(int number, const std::string& suffix = ".block") {
  return "troupe-kv-1/" + to_hex(name_of(number)) + suffix;
}

std::string key_of(int number) {
  return "troupe:kv:1:block:" + to_hex(name_of(number));
}

void check_eviction(tier& target) {
  write(target, {1, 2, 3});
  CHECK(refresh(target, {7, 1, 8}) == places{0, 2});
  write(target, {4});
  CHECK(held_by(target) == numbers{1, 3, 4});
  write(target, {3, 5});
  CHECK(held_by(target) == numbers{3, 4, 5});
}

/// Makes writes fail half way, as on a full disk.
class file_size_limit {
public:
  file_size_limit() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit half = {record_bytes / 2, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &half);
  }
  ~file_size_limit() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

private:
  void (*handler_)(int);
  rlimit before_{};
};

}  // namespace

TEST_CASE("records of version 1 are read and written as documented") {
  const std::string sample = test::read_bytes("tests/fixtures/block_record_v1.bin");
  block_name name{};
  std::iota(name.begin(), name.end(), 0);
  const auto sealed = block_record::seal(name, 300, [](std::span<std::byte> payload) {
    for (std::size_t place = 0; place < payload.size(); ++place) {
      payload[place] = static_cast<std::byte>(7 * place);
    }
  });
  CHECK(text_of(sealed) == sample);

  const auto is_sound = [&](const std::string& text) {
    return block_record::verify(name, std::as_bytes(std::span(text)), nullptr).has_value();
  };
  CHECK(is_sound(sample));
  for (std::size_t place = 0; place < sample.size(); ++place) {
    std::string flipped = sample;
    flipped[place] ^= 1;
    CHECK_FALSE(is_sound(flipped));
    CHECK_FALSE(is_sound(sample.substr(0, place)));
  }
}

TEST_CASE("failures in a row lengthen the rest, up to a limit") {
  outage trouble("a test", 1s);
  time_point now = time_point() + 1h;
  for (const auto rest : {1s, 2s, 4s, 8s, 16s, 16s}) {
    trouble.fail("on purpose", now);
    CHECK(trouble.retry_at() == now + rest);
    now += rest;
  }
  trouble.recover();
  trouble.fail("on purpose", now + 1min);
  CHECK(trouble.retry_at() == now + 1min + 1s);
}

TEST_CASE("host memory evicts the least recently used") {
  host_tier host(three_records);
  check_eviction(host);
}

TEST_CASE("a folder evicts the least recently used") {
  const scratch_folder folder;
  disk_tier disk(folder.path(), three_records);
  check_eviction(disk);
}

TEST_CASE("a folder keeps its blocks and their order over a restart") {
  const scratch_folder folder;
  {
    disk_tier disk(folder.path(), three_records);
    write(disk, {1, 2, 3});
    refresh(disk, {1});
  }
  disk_tier smaller(folder.path(), 2 * record_bytes);
  CHECK(eventually([&] { return held_by(smaller) == numbers{1, 3}; }));
}

TEST_CASE("a block's file is private, and is written once") {
  const scratch_folder folder;
  disk_tier disk(folder.path(), three_records);
  write(disk, {1});
  const fs::path file = folder.path() / file_of(1);
  CHECK(fs::status(file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(fs::status(file.parent_path()).permissions() == fs::perms::owner_all);
  fs::create_hard_link(file, folder.path() / "link");
  write(disk, {1});
  CHECK(fs::equivalent(file, folder.path() / "link"));
}

TEST_CASE("of the files that are no blocks, only our stale temporary ones are removed") {
  const scratch_folder folder;
  const auto old_file = [&](const fs::path& name) {
    fs::path file = folder.write(name, std::string(2 * three_records, 'x'));
    fs::last_write_time(file, fs::last_write_time(file) - 1h);
    return file;
  };
  const fs::path stale = old_file(file_of(1, ".partial-abc123"));
  const fs::path too_large = old_file(file_of(2));
  const std::vector others = {old_file("notes.txt"), old_file("troupe-kv-1/notes.block"),
                              old_file(file_of(3, ".block.bak")),
                              old_file("troupe-kv-1/" + std::string(64, 'A') + ".block"),
                              folder.write(file_of(4, ".partial-abc123"), "being written")};
  const disk_tier disk(folder.path(), three_records);
  REQUIRE(eventually([&] { return !fs::exists(too_large); }));
  CHECK_FALSE(fs::exists(stale));
  for (const fs::path& file : others) {
    CHECK(fs::exists(file));
  }
}

TEST_CASE("a damaged file is a miss, and is written anew") {
  const scratch_folder folder;
  disk_tier disk(folder.path(), three_records);
  for (const std::string& damaged : damaged_records()) {
    const fs::path file = folder.write(file_of(1), damaged);
    CHECK(held_by(disk).empty());
    CHECK_FALSE(fs::exists(file));
    write(disk, {1});
    CHECK(held_by(disk) == numbers{1});
  }
}

TEST_CASE("a full disk is still read, misses nothing, and is written again later") {
  const scratch_folder folder;
  disk_tier disk(folder.path(), three_records, 1ms);
  write(disk, {1});
  {
    const file_size_limit full;
    write(disk, {2});
  }
  CHECK(held_by(disk) == numbers{1});
  CHECK(std::distance(fs::directory_iterator(folder.path() / "troupe-kv-1"), {}) == 1);
  CHECK(refresh(disk, {2}).empty());
  CHECK(eventually([&] { return write(disk, {3}), held_by(disk) == numbers{1, 3}; }));
  CHECK(refresh(disk, {2}) == places{0});
}

TEST_CASE("a folder that is deleted is made again") {
  const scratch_folder folder;
  disk_tier disk(folder.path() / "a" / "b", three_records);
  write(disk, {1, 2, 3});
  fs::remove_all(folder.path() / "a");
  CHECK(refresh(disk, {1}) == places{0});
  write(disk, {4, 5, 6});
  CHECK(held_by(disk) == numbers{4, 5, 6});
}

TEST_CASE("two servers on one folder see each other's blocks and uses") {
  const scratch_folder folder;
  disk_tier one(folder.path(), three_records);
  disk_tier other(folder.path(), three_records);
  write(one, {1, 2, 3});
  CHECK(held_by(other) == numbers{1, 2, 3});
  refresh(other, {1});
  write(one, {4});
  CHECK(held_by(other) == numbers{1, 3, 4});
}

TEST_CASE("a store's URL is read in all its parts") {
  const store_address full = parse_store_url("redis://me:p%40s/s@:@[::1]:7000/3");
  CHECK(full.user == "me");
  CHECK(full.password == "p@s/s@:");
  CHECK(full.host == "::1");
  CHECK(full.public_url() == "redis://[::1]:7000/3");
  CHECK(parse_store_url("redis://kv.example/").public_url() == "redis://kv.example:6379/0");
  CHECK_FALSE(parse_store_url("redis://kv.example").password);
}

TEST_CASE("a bad URL is refused without being quoted") {
  for (const char* url :
       {"secret", "rediss://:secret@a", "redis://secret@a", "redis://:secret", "redis://:secret@",
        "redis://:secret@a:0", "redis://:secret@a:65536", "redis://:secret@a/-1",
        "redis://:secret%4@a", "redis://a?password=secret", "redis://:secret@::1"}) {
    CHECK_THAT(error_of([&] { parse_store_url(url); }),
               mentions("--kv-store must be") && !mentions("secret"));
  }
}

TEST_CASE("a store evicts the least recently used, and only its own keys") {
  const real_store server;
  server.ask({"SET", "other", "kept"});
  store_tier store(server.address(), three_records, patient);
  check_eviction(store);
  CHECK(server.ask({"GET", "other"}) == "kept");
}

TEST_CASE("servers share a store's blocks and its limit, whatever their block sizes") {
  const real_store server;
  store_tier one(server.address(), three_records, patient);
  write(one, {1, 2, 3});
  store_tier other(server.address(), three_records, patient);
  CHECK(held_by(other) == numbers{1, 2, 3});
  other.write(std::vector{record_of(20, 2 * payload_bytes)});
  CHECK(held_by(one) == numbers{3});

  server.ask({"CONFIG", "RESETSTAT"});
  write(other, {3});
  CHECK_THAT(server.ask({"INFO", "commandstats"}),
             mentions("cmdstat_eval:") && !mentions("cmdstat_set:"));
}

TEST_CASE("a damaged value is a miss, and is written anew") {
  const real_store server;
  store_tier store(server.address(), three_records, patient);
  write(store, {2, 3});
  const auto check_repair = [&] {
    CHECK(held_by(store) == numbers{2, 3});
    CHECK(server.ask({"TYPE", key_of(1)}) == "none");
    write(store, {1});
    CHECK(held_by(store) == numbers{1, 2, 3});
  };
  server.ask({"LPUSH", key_of(1), "a list"});
  check_repair();
  for (const std::string& damaged : damaged_records()) {
    server.ask({"SET", key_of(1), damaged});
    check_repair();
  }
}

TEST_CASE("a store that is out of memory is still read, and misses nothing") {
  const real_store server;
  store_tier store(server.address(), three_records, patient);
  write(store, {1});
  server.ask({"CONFIG", "SET", "maxmemory", "1"});
  write(store, {2});
  CHECK(held_by(store) == numbers{1});
  CHECK(refresh(store, {2}).empty());
  server.ask({"CONFIG", "SET", "maxmemory", "0"});
  CHECK(eventually([&] { return write(store, {3}), held_by(store) == numbers{1, 3}; }));
}

TEST_CASE("a store is used with the URL's user, password and database") {
  const real_store server;
  server.ask({"ACL", "SETUSER", "me", "on", ">secret", "~troupe:kv:1:*", "+@all"});
  store_address address = server.address();
  address.user = "me";
  address.password = "secret";
  address.database = 2;
  store_tier store(address, three_records, patient);
  write(store, {1});
  CHECK(held_by(store) == numbers{1});
  CHECK_THAT(server.ask({"INFO", "keyspace"}), mentions("db2:") && !mentions("db0:"));
  address.password = "wrong";
  CHECK_THAT(error_of([&] { store_connection(address, 20s); }), mentions("refuses the user"));
}

TEST_CASE("a store that is dead, at the start or later, is used once it is back") {
  real_store server;
  server.kill();
  store_tier store(server.address(), three_records, patient);
  for (int round = 0; round < 2; ++round) {
    write(store, {1});
    CHECK(held_by(store).empty());
    CHECK(refresh(store, {1}).empty());
    server.start();
    CHECK(eventually([&] { return write(store, {2}), held_by(store) == numbers{2}; }));
    server.kill();
  }
}

TEST_CASE("a store that hangs is a miss, and is then left alone") {
  const real_store server;
  store_tier writer(server.address(), three_records, patient);
  write(writer, {1});
  store_tier store(server.address(), three_records, {.timeout = 100ms, .first_rest = 1h});
  server.freeze();
  CHECK(held_by(store).empty());
  server.thaw();
  CHECK(held_by(store).empty());
  CHECK(held_by(writer) == numbers{1});
}

TEST_CASE("a store that trickles, floods or talks nonsense is given up") {
  const auto failure = [](const std::string& opening, const std::string& filler, duration timeout) {
    const babbling_store server(opening, filler);
    store_address address = server.address();
    address.password = "secret";
    return error_of([&] { store_connection(address, timeout); });
  };
  CHECK_THAT(failure("$100000000\r\n", "x", 50ms), mentions("too slow"));
  CHECK_THAT(failure("$100000000\r\n", std::string(1 << 16, 'x'), 20s), mentions("too long"));
  CHECK_THAT(failure("HTTP/1.1 400\r\n", "x", 20s), mentions("Protocol error"));
  CHECK_THAT(failure("-ERR unknown command AUTH secret\r\n", "x", 20s),
             mentions("refuses") && !mentions("secret"));
}

TEST_CASE("tiers open fastest first, also without their store, but not without their folder") {
  const scratch_folder folder;
  const reserved_port nobody;
  const std::string where = "127.0.0.1:" + std::to_string(nobody.address().port);
  const tier_list tiers = open_tiers({1, folder.path(), 2, "redis://:secret@" + where, 3});
  REQUIRE(tiers.size() == 3);
  CHECK(tiers[0]->limit_bytes() == 1);
  CHECK(tiers[1]->limit_bytes() == 2);
  CHECK(tiers[2]->limit_bytes() == 3);
  CHECK(tiers[2]->label() == "the store redis://" + where + "/0");
  CHECK(open_tiers({}).empty());

  const fs::path file = folder.write("file", "");
  CHECK_THAT(error_of([&] { open_tiers({.disk = file / "kv"}); }),
             mentions("--kv-disk") && mentions(file));
}

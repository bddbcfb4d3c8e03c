#include "cache/tiers/store_tier.hpp"

#include "base/excerpt.hpp"
#include "cache/kv_secret.hpp"
#include "cache/tiers/store_script.hpp"

namespace troupe {
namespace {

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

store_tier::store_tier(const store_address& address, std::int64_t limit_bytes,
                       const store_timing& timing, std::string secret)
    : tier("the store " + address.public_url(), limit_bytes),
      secret_(std::move(secret)),
      link_(address, timing),
      write_outage_("writing to " + label(), timing.first_rest) {}

found_records store_tier::read(std::span<const block_name> names, std::size_t record_bytes) {
  const std::size_t size_bytes = value_bytes(record_bytes);
  // The range ends one byte past a value, which shows a longer one without fetching it.
  const std::string last_byte = std::to_string(size_bytes);
  std::vector<std::string> keys = stored_names(names);
  std::vector<store_command> commands;
  for (std::string& key : keys) {
    key.insert(0, store_block_prefix);
    commands.push_back({"GETRANGE", key, "0", last_byte});
  }
  const auto replies = link_.exchange(store_traffic::reads, commands, names.size() * size_bytes);

  found_records found(names.size());
  std::vector<store_command> removals;
  for (std::size_t place = 0; place < replies.size(); ++place) {
    const auto& [is_error, text, owner] = replies[place];
    if (is_error && !text.starts_with("WRONGTYPE")) {
      link_.fail(excerpt(text));
      break;
    }
    if (text.size() == size_bytes && (secret_.empty() || is_signed_record(secret_, text))) {
      found[place] = block_record::verify(
          names[place], std::as_bytes(std::span(text)).first(record_bytes), owner);
    }
    if (!found[place] && !text.empty()) {
      removals.push_back(
          {"remove", std::string_view(keys[place]).substr(store_block_prefix.size())});
    }
  }
  run_script(store_traffic::reads, std::move(removals), record_bytes);
  return found;
}

void store_tier::write(std::span<const block_record> records) {
  if (records.empty()) {
    return;
  }
  const std::size_t record_bytes = records.front().bytes().size();
  std::vector<std::string> hex_names;
  for (const block_record& record : records) {
    hex_names.push_back(stored_name(record.name()));
  }
  std::vector<store_command> writes;
  std::vector<std::string> signed_values(records.size());  // Commands only point to their words.
  for (const std::size_t place : touch(hex_names, record_bytes)) {
    std::string_view value = as_text(records[place].bytes());
    if (!secret_.empty()) {
      value = signed_values[place].append(value).append(sign(secret_, signed_kind::record, value));
    }
    writes.push_back({"write", hex_names[place], value});
  }
  if (check_changes(run_script(store_traffic::writes, std::move(writes), record_bytes))) {
    write_outage_.recover();
  }
}

std::vector<std::size_t> store_tier::refresh(std::span<const block_name> names,
                                             std::size_t record_bytes) {
  const auto lacking = touch(stored_names(names), record_bytes);
  return write_outage_.is_on() ? std::vector<std::size_t>() : lacking;
}

std::string store_tier::stored_name(const block_name& name) const {
  return secret_.empty() ? to_hex(name)
                         : sign_in_hex(secret_, signed_kind::store_name,
                                       as_text(std::as_bytes(std::span(name))));
}

std::vector<std::string> store_tier::stored_names(std::span<const block_name> names) const {
  std::vector<std::string> hex_names(names.size());
  std::ranges::transform(names, hex_names.begin(),
                         [this](const block_name& name) { return stored_name(name); });
  return hex_names;
}

std::size_t store_tier::value_bytes(std::size_t record_bytes) const {
  return record_bytes + (secret_.empty() ? 0 : signature_bytes);
}

std::vector<store_reply> store_tier::run_script(store_traffic traffic,
                                                std::vector<store_command> actions,
                                                std::size_t record_bytes) {
  if (actions.empty()) {
    return {};
  }
  const std::string limit = std::to_string(limit_bytes());
  const std::string size = std::to_string(value_bytes(record_bytes));
  // The script's text is small beside a block, and unlike its hash it survives SCRIPT FLUSH.
  for (store_command& action : actions) {
    action.insert(action.begin(),
                  {"EVAL", store_script, "1", store_index_key, store_block_prefix, limit, size});
  }
  return link_.exchange(traffic, actions);
}

std::vector<std::size_t> store_tier::touch(std::span<const std::string> hex_names,
                                           std::size_t record_bytes) {
  if (steady_clock::now() < write_outage_.retry_at()) {
    return {};
  }
  store_command action = {"refresh"};
  action.insert(action.end(), hex_names.begin(), hex_names.end());
  const auto replies = run_script(store_traffic::writes, {action}, record_bytes);
  if (!check_changes(replies) || replies.front().text.size() != hex_names.size()) {
    return {};
  }
  std::vector<std::size_t> lacking;
  for (std::size_t place = 0; place < hex_names.size(); ++place) {
    if (replies.front().text[place] == '0') {
      lacking.push_back(place);
    }
  }
  return lacking;
}

bool store_tier::check_changes(std::span<const store_reply> replies) {
  const auto refusal = std::ranges::find_if(replies, &store_reply::is_error);
  if (refusal != replies.end()) {
    write_outage_.fail(excerpt(refusal->text), steady_clock::now());
    return false;
  }
  return !replies.empty();
}

}  // namespace troupe

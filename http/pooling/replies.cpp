#include "http/pooling/replies.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "http/json_writer.hpp"
#include "http/openai/replies.hpp"

namespace troupe {
namespace {

using vector_list = std::vector<std::vector<float>>;

/// Gathers a vector for each input, and writes all that the three replies have in common.
class vector_collector final : public reply_collector {
public:
  using body_writer = std::function<void(json_writer&, const vector_list&)>;

  vector_collector(pooled_reply_head head, body_writer write_body)
      : head_(std::move(head)), write_body_(std::move(write_body)) {}

  void begin(stream_accepted accepted) override {
    vectors_.resize(accepted.prompt_token_ids.size());
  }

  void add(choice_delta delta) override {
    vectors_.at(delta.choice) = std::move(delta.token.hidden_state);
    if (delta.summary) {
      summary_ = *delta.summary;
    }
  }

  std::string to_json() const override {
    std::string out;
    json_writer writer(out);
    writer.begin_object().key("id").text(head_.id);
    writer.key("created").integer(head_.created_unix_seconds).key("model").text(head_.model_name);
    write_body_(writer, vectors_);
    write_usage(writer, summary_.usage, true);
    write_timings(writer, summary_.timings);
    writer.end_object();
    return out;
  }

private:
  pooled_reply_head head_;
  body_writer write_body_;
  vector_list vectors_;
  stream_summary summary_;
};

double dot(std::span<const float> left, std::span<const float> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0, std::plus{},
                            std::multiplies<double>{});
}

/// As in torch, a vector of zeros stays so.
double length_of(std::span<const float> vector) {
  return std::max(std::sqrt(dot(vector, vector)), 1e-12);
}

std::string base64_of(std::span<const float> vector) {
  static_assert(std::endian::native == std::endian::little);
  // OpenSSL writes a zero after the text, where a string has one too.
  std::string text((vector.size_bytes() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(vector.data()),
                  static_cast<int>(vector.size_bytes()));
  return text;
}

void write_vector(json_writer& writer, std::vector<float> vector, const vector_form& form) {
  vector.resize(form.dimensions);
  if (form.normalizes) {
    const double length = length_of(vector);
    for (float& value : vector) {
      value = static_cast<float>(value / length);
    }
  }
  if (form.is_base64) {
    writer.text(base64_of(vector));
    return;
  }
  writer.begin_array();
  for (const float value : vector) {
    writer.number(value);
  }
  writer.end_array();
}

std::vector<double> scores_of(const vector_list& vectors, const pair_scoring& scoring) {
  std::vector<double> scores;
  for (int index = 0; index + scoring.query_vectors < std::ssize(vectors); ++index) {
    const auto own = std::span(vectors[index + scoring.query_vectors]).first(scoring.dimensions);
    if (scoring.query_vectors == 0) {
      const double logit = own.front();
      scores.push_back(scoring.has_sigmoid ? 1 / (1 + std::exp(-logit)) : logit);
    } else {
      const auto query =
          std::span(vectors[scoring.query_vectors > 1 ? index : 0]).first(own.size());
      scores.push_back(dot(query, own) / (length_of(query) * length_of(own)));
    }
  }
  return scores;
}

/// `write_value(index)` follows the key `kind`.
void write_list(json_writer& writer, std::string_view kind, std::size_t count,
                const std::function<void(std::size_t)>& write_value) {
  writer.key("object").text("list").key("data").begin_array();
  for (std::size_t index = 0; index < count; ++index) {
    writer.begin_object().key("index").integer(static_cast<std::int64_t>(index));
    writer.key("object").text(kind).key(kind);
    write_value(index);
    writer.end_object();
  }
  writer.end_array();
}

void write_ranking(json_writer& writer, const std::vector<double>& scores,
                   const ranking_form& form) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int index) { return scores[index]; });
  order.resize(std::min(order.size(), form.top_n));
  writer.key("results").begin_array();
  for (const int index : order) {
    writer.begin_object().key("index").integer(index);
    if (!form.documents.empty()) {
      writer.key("document").begin_object().key("text").text(form.documents[index]).end_object();
    }
    writer.key("relevance_score").number(scores[index]).end_object();
  }
  writer.end_array();
}

}  // namespace

std::shared_ptr<reply_collector> collect_embeddings(pooled_reply_head head, vector_form form) {
  return std::make_shared<vector_collector>(
      std::move(head), [form](json_writer& writer, const vector_list& vectors) {
        write_list(writer, "embedding", vectors.size(),
                   [&](std::size_t index) { write_vector(writer, vectors[index], form); });
      });
}

std::shared_ptr<reply_collector> collect_pair_scores(pooled_reply_head head, pair_scoring scoring) {
  return std::make_shared<vector_collector>(
      std::move(head), [scoring](json_writer& writer, const vector_list& vectors) {
        const std::vector<double> scores = scores_of(vectors, scoring);
        write_list(writer, "score", scores.size(),
                   [&](std::size_t index) { writer.number(scores[index]); });
      });
}

std::shared_ptr<reply_collector> collect_ranking(pooled_reply_head head, pair_scoring scoring,
                                                 ranking_form form) {
  return std::make_shared<vector_collector>(
      std::move(head),
      [scoring, form = std::move(form)](json_writer& writer, const vector_list& vectors) {
        write_ranking(writer, scores_of(vectors, scoring), form);
      });
}

}  // namespace troupe

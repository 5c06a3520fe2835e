#include "dunnock/decide.h"
#include "handles.h"
#include "options.h"

using namespace dunnock::c;

namespace {

template <class Load>
dunnock_model* load_watched(const char* json, const dunnock_monitor* monitor, const Load& load) {
  const Watch watch(monitor);
  dunnock::LoadOptions options = load_options(json);
  options.progress = watch.download();
  watch.throw_if_cancelled();
  dunnock::Model model = load(options);
  watch.throw_if_cancelled();
  return new dunnock_model(std::move(model));
}

std::string asset_name(const char* name) { return name != nullptr ? text_in(name, "name") : ""; }

}  // namespace

dunnock_model::dunnock_model(dunnock::Model loaded) : model(std::move(loaded)) {
  const dunnock::Capabilities can = model.capabilities();
  info = {.name = model.name().c_str(),
          .context_limit = model.context_limit(),
          .vocabulary_size = model.info().vocabulary_size,
          .embedding_dimensions = can.embed ? model.info().hidden_size : 0,
          .generates = can.generate,
          .has_chat_template = dunnock::has_chat_template(model),
          .reranks = can.rerank,
          .takes_images = can.images,
          .takes_audio = can.audio};
}

dunnock_error* dunnock_model_load(const char* source, const char* options, dunnock_monitor* monitor,
                                  dunnock_model** model) {
  return guarded([&] {
    auto& out = output(model, "model");
    const std::string name = name_in(source, "source");
    out = load_watched(options, monitor, [&](const auto& read) { return dunnock::Model::load(name, read); });
  });
}

dunnock_error* dunnock_asset_from_fd(intptr_t fd, uint64_t offset, uint64_t size, const char* name,
                                     dunnock_asset** asset) {
  return guarded([&] {
    auto& out = output(asset, "asset");
    out = new dunnock_asset{dunnock::Asset::from_descriptor(fd, offset, size, asset_name(name))};
  });
}

dunnock_error* dunnock_asset_from_memory(const void* bytes, size_t size, const char* name, dunnock_asset** asset) {
  return guarded([&] {
    auto& out = output(asset, "asset");
    const auto memory = array_in(static_cast<const std::byte*>(bytes), size, "bytes");
    out = new dunnock_asset{dunnock::Asset::from_memory(memory, asset_name(name))};
  });
}

void dunnock_asset_free(dunnock_asset* asset) { delete asset; }

dunnock_error* dunnock_model_load_asset(const dunnock_asset* asset, const dunnock_asset* mmproj, const char* options,
                                        dunnock_monitor* monitor, dunnock_model** model) {
  return guarded([&] {
    auto& out = output(model, "model");
    const dunnock::Asset& weights = required(asset, "asset").asset;
    const auto towers = mmproj != nullptr ? std::optional(mmproj->asset) : std::nullopt;
    out = load_watched(options, monitor, [&](const auto& read) { return weights.load(read, towers); });
  });
}

dunnock_error* dunnock_model_with_lora(const dunnock_model* model, const char* options, dunnock_model** adapted) {
  return guarded([&] {
    auto& out = output(adapted, "adapted");
    out = new dunnock_model(required(model, "model").model.with_lora(lora_options(options)));
  });
}

void dunnock_model_free(dunnock_model* model) { delete model; }

dunnock_error* dunnock_model_describe(const dunnock_model* model, const dunnock_model_info** info) {
  return guarded([&] {
    auto& out = output(info, "info");
    out = &required(model, "model").info;
  });
}

dunnock_error* dunnock_model_tokenize(const dunnock_model* model, const char* text, const char* options,
                                      dunnock_token** tokens, size_t* count) {
  return guarded([&] {
    clear(count);
    output(tokens, "tokens");
    output(count, "count");
    const dunnock::Model& own = required(model, "model").model;
    const auto ids = own.tokenize(text_in(text, "text"), {.control_tokens = control_tokens_option(options)});
    *tokens = array_out(ids);
    *count = ids.size();
  });
}

dunnock_error* dunnock_model_detokenize(const dunnock_model* model, const dunnock_token* tokens, size_t count,
                                        char** text, size_t* size) {
  return guarded([&] {
    clear(size);
    auto& out = output(text, "text");
    const std::string spelled = required(model, "model").model.detokenize(array_in(tokens, count, "tokens"));
    out = text_out(spelled);
    if (size != nullptr) *size = spelled.size();
  });
}

dunnock_error* dunnock_model_embed(const dunnock_model* model, const char* const* texts, size_t count,
                                   const char* options, dunnock_monitor* monitor, float** values, size_t* dimensions) {
  return guarded([&] {
    clear(dimensions);
    output(values, "values");
    output(dimensions, "dimensions");
    const dunnock::Model& own = required(model, "model").model;
    const Watch watch(monitor);
    const dunnock::Embeddings rows = own.embed(texts_in(texts, count, "texts"), watch.added_to(embed_options(options)));
    *values = array_out(rows.values);
    *dimensions = rows.dimensions;
  });
}

dunnock_error* dunnock_model_rerank(const dunnock_model* model, const char* query, const char* const* documents,
                                    size_t count, const char* options, dunnock_monitor* monitor,
                                    dunnock_relevance** results) {
  return guarded([&] {
    auto& out = output(results, "results");
    const dunnock::Model& own = required(model, "model").model;
    const Watch watch(monitor);
    const auto ranked = own.rerank(text_in(query, "query"), texts_in(documents, count, "documents"),
                                   watch.added_to(rerank_options(options)));
    std::vector<dunnock_relevance> plain;
    plain.reserve(ranked.size());
    for (const dunnock::Relevance& one : ranked) plain.push_back({one.logit, one.score});
    out = array_out(plain);
  });
}

dunnock_error* dunnock_model_decide(const dunnock_model* model, const dunnock_messages* messages,
                                    const char* const* choices, size_t count, const char* options,
                                    dunnock_monitor* monitor, double** probabilities) {
  return guarded([&] {
    auto& out = output(probabilities, "probabilities");
    const dunnock::Model& own = required(model, "model").model;
    const auto history = required(messages, "messages").copy();
    const TableOptions read(options, TableOptions::Call::decide);
    const dunnock::Decider decider(own, read.template_for(own), texts_in(choices, count, "choices"), read.chat());
    const Watch watch(monitor);
    const dunnock::Decision decision = decider.decide(history, watch.progress(), watch.cancel());
    std::vector<double> plain;
    plain.reserve(decision.choices.size());
    for (const auto& choice : decision.choices) plain.push_back(choice.probability);
    out = array_out(plain);
  });
}

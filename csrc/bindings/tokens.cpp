#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <memory>
#include <optional>

#include "bindings/topics.h"
#include "platform/huge_pages.h"
#include "platform/prefetch.h"
#include "tokens/exact_sampler.h"
#include "tokens/jsonl.h"
#include "tokens/uniform_sampler.h"

namespace clipfeed {
namespace {

using namespace tokens;
using namespace py::literals;

template <typename T>
using Array = py::array_t<T, py::array::c_style>;

template <typename T>
std::span<const T> view(const Array<T>& array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

Requests requests_of(Array<Token>& ids, const Array<int64_t>& offsets) {
  return {{ids.mutable_data(), static_cast<size_t>(ids.size())}, view(offsets)};
}

template <typename Sampler>
Array<Token> sample(Sampler& sampler, const Array<int64_t>& offsets) {
  Array<Token> ids(offsets.at(offsets.size() - 1));
  const Requests requests = requests_of(ids, offsets);
  {
    WithoutGil released;
    sampler.fill(requests);
  }
  return ids;
}

// One int object for each id, which holds a reference in advance for every use of that id. A token then costs
// a pointer: no allocation, and no visit to the object, which would miss the cache.
class SharedInts {
 public:
  SharedInts(std::span<const Token> ids, size_t vocab_size) : objects_(std::min(vocab_size, most_shared)) {
    // Two bytes for each count keep the table in the processor's cache. The few that wrap round are noted.
    std::vector<uint16_t> uses(objects_.size());
    std::vector<size_t> wrapped;
    for (const size_t id : ids) {
      if (id < uses.size() && ++uses[id] == 0) wrapped.push_back(id);
    }
    const auto use = [&](size_t id, size_t count) {
      if (!objects_[id]) objects_[id] = py::int_(id).release().ptr(), --count;
      for (PyObject* const object = objects_[id]; count > 0; --count) Py_INCREF(object);
    };
    for (size_t id = 0; id < uses.size(); ++id) {
      if (uses[id]) use(id, uses[id]);
    }
    for (const size_t id : wrapped) use(id, size_t{1} << 16);
  }

  // The list has room for the ids, and is empty.
  void spend(std::span<const Token> ids, PyListObject& list) const {
    constexpr size_t ahead = 24;
    const std::span objects(objects_);
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto id = static_cast<size_t>(ids[i]);
      if (i + ahead < ids.size()) prefetch(objects.data() + std::min<size_t>(ids[i + ahead], objects.size()));
      list.ob_item[i] = id < objects.size() ? objects[id] : py::int_(id).release().ptr();
    }
    Py_SET_SIZE(&list, std::ssize(ids));
  }

 private:
  static constexpr size_t most_shared = 1 << 20;
  std::vector<PyObject*> objects_;
};

// Unlike a new list's, the memory is not cleared. Its pages are asked for together, which beats a fault each.
PyListObject& with_room(const py::list& empty, size_t items) {
  auto& list = *reinterpret_cast<PyListObject*>(empty.ptr());
  if (list.ob_item) throw std::invalid_argument("the lists must be new");
  list.ob_item = PyMem_New(PyObject*, items + 1);
  if (!list.ob_item) throw std::bad_alloc();
  list.allocated = static_cast<Py_ssize_t>(items + 1);
  populate(list.ob_item, items * sizeof(PyObject*));
  return list;
}

// The caller makes the lists, empty, because making many sets off the garbage collector, and a walk through
// full ones would take longer than the sampling.
void fill_lists(const std::vector<py::list>& lists, Array<Token> ids, const Array<int64_t>& offsets,
                size_t vocab_size) {
  const Requests requests = requests_of(ids, offsets);
  if (lists.size() != requests.size()) throw std::invalid_argument("every request needs one list");
  const SharedInts ints(requests.tokens(), vocab_size);
  for (size_t i = 0; i < lists.size(); ++i) ints.spend(requests[i], with_room(lists[i], requests[i].size()));
}

// The JSON of a list of plain ints that fit a token. Anything else is left to the json module.
std::optional<py::str> format_ids(py::handle list) {
  if (!PyList_CheckExact(list.ptr())) return std::nullopt;
  std::vector<Token> ids(PyList_GET_SIZE(list.ptr()));
  PyObject** items = PySequence_Fast_ITEMS(list.ptr());
  // A tight loop of its own, so that many of the objects are on their way into the cache at once.
  if (!std::all_of(items, items + ids.size(), [](PyObject* item) { return PyLong_CheckExact(item); })) {
    return std::nullopt;
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    int overflow;
    const long value = PyLong_AsLongAndOverflow(items[i], &overflow);
    ids[i] = static_cast<Token>(value);
    if (overflow || ids[i] != value) return std::nullopt;
  }
  const std::unique_ptr<char[]> text(new char[room_for_ids(ids.size())]);
  return py::str(text.get(), write_ids(ids, text.get()) - text.get());
}

py::object format_lines(Array<Token> ids, const Array<int64_t>& offsets, int64_t first_task_id,
                        const Array<int64_t>& output_lengths, const Array<int64_t>& lora_ids,
                        std::string_view lora_folder) {
  const Lines lines{requests_of(ids, offsets), first_task_id, view(output_lengths), view(lora_ids),
                    lora_folder};
  Array<uint8_t> text(static_cast<py::ssize_t>(lines.room()));
  char* const start = reinterpret_cast<char*>(text.mutable_data());
  py::ssize_t size;
  {
    WithoutGil released;
    size = lines.write(start) - start;
  }
  return py::memoryview(text)[py::slice(0, size, 1)];
}

}  // namespace

void register_tokens(py::module_ m) {
  m.attr("MAX_VOCAB_SIZE") = max_vocab_size;
  m.attr("NO_LORA") = Lines::no_lora;
  py::class_<ExactSampler>(m, "ExactSampler")
      .def(py::init<const MersenneTwister::State&, int64_t, std::vector<Token>>(), "state"_a, "vocab_size"_a,
           "eos"_a)
      .def("sample", &sample<ExactSampler>, "offsets"_a)
      .def("state", &ExactSampler::state);
  py::class_<UniformSampler>(m, "UniformSampler")
      .def(py::init([](int64_t vocab_size, const Array<Token>& excluded, uint64_t key, uint64_t prefix_key,
                       size_t prefix_length, size_t threads) {
             return UniformSampler({vocab_size, view(excluded)}, key, prefix_key, prefix_length, threads);
           }),
           "vocab_size"_a, "excluded"_a, "key"_a, "prefix_key"_a, "prefix_length"_a, "threads"_a)
      .def("sample", &sample<UniformSampler>, "offsets"_a);
  m.def("fill_lists", &fill_lists, "lists"_a, "ids"_a, "offsets"_a, "vocab_size"_a);
  m.def("format_ids", &format_ids, "ids"_a);
  m.def("format_lines", &format_lines, "ids"_a, "offsets"_a, "first_task_id"_a, "output_lengths"_a,
        "lora_ids"_a, "lora_folder"_a);
}

}  // namespace clipfeed

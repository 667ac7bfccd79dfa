package awsclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/blobs/s3"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// The tables below list errors as "STATUS CODE". Each goes through the real SDK, whose
// HTTP client answers from memory.

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	os.Exit(m.Run())
}

const (
	passing = "a passing failure"
	refusal = "a refusal"

	nowhere = "http://127.0.0.1:1" // never dialled
)

var staticKeys = credentials.NewStaticCredentialsProvider("test", "test", "")

type clientFunc func(*http.Request) (*http.Response, error)

func (f clientFunc) Do(r *http.Request) (*http.Response, error) { return f(r) }

// answering returns a client that gives one answer. The headers are names and values in turn.
func answering(status int, body string, headers ...string) clientFunc {
	return func(r *http.Request) (*http.Response, error) {
		response := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body)), Request: r}
		for i := 0; i < len(headers); i += 2 {
			response.Header.Set(headers[i], headers[i+1])
		}
		return response, nil
	}
}

func failing(err error) clientFunc {
	return func(*http.Request) (*http.Response, error) { return nil, err }
}

func check(t *testing.T, what string, err error, want string) {
	t.Helper()
	got := refusal
	if errors.Is(err, adapters.ErrUnreachable) {
		got = passing
	}
	if err == nil || got != want {
		t.Errorf("%s is %s, want %s: %v", what, got, want, err)
	}
}

// checkAll tries each error of a table, whose keys are the verdicts.
func checkAll(t *testing.T, table map[string]string, try func(status int, code string) error) {
	t.Helper()
	for want, list := range table {
		for entry := range strings.SplitSeq(list, ",") {
			number, code, _ := strings.Cut(strings.TrimSpace(entry), " ")
			status, err := strconv.Atoi(number)
			if err != nil {
				t.Fatal(err)
			}
			check(t, number+" "+code, try(status, code), want)
		}
	}
}

// push sends a task to a queue that exists, and lets the client answer the send.
func push(t *testing.T, client clientFunc, keys aws.CredentialsProvider) error {
	return pushWith(t, "sqs:", sqs.Adapter{Client: awssqs.New(awssqs.Options{
		Region: "eu-west-1", BaseEndpoint: new(nowhere), Credentials: keys, Retryer: aws.NopRetryer{},
		HTTPClient: clientFunc(func(r *http.Request) (*http.Response, error) {
			if r.Header.Get("X-Amz-Target") == "AmazonSQS.GetQueueAttributes" {
				return answering(200, "{}")(r)
			}
			return client(r)
		}),
	})})
}

func pushWith(t *testing.T, url string, adapter sqs.Adapter) error {
	broker, err := adapter.Connect(url, adapters.ConnectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	driver, err := broker.Open(adapters.QueueSpec{Name: nowhere + "/1/q"})
	if err != nil {
		t.Fatal(err)
	}
	return errors.Join(driver.Send(t.Context(), []adapters.Message{{ID: "a", Job: "job"}})...)
}

func sqsError(status int, code string) clientFunc {
	return answering(status, `{"__type":"com.amazonaws.sqs#`+code+`"}`)
}

func entryError(code string, senderFault bool) clientFunc {
	return answering(200, fmt.Sprintf(`{"Failed":[{"Id":"0","Code":%q,"SenderFault":%t}]}`, code, senderFault))
}

func put(t *testing.T, status int, code string) error {
	store, err := s3.Plugin{Client: awss3.New(awss3.Options{
		Region: "eu-west-1", BaseEndpoint: new(nowhere), Credentials: staticKeys, Retryer: aws.NopRetryer{},
		HTTPClient: answering(status, "<Error><Code>"+code+"</Code></Error>"),
	})}.Open("s3://bucket")
	if err != nil {
		t.Fatal(err)
	}
	return store.Put(t.Context(), "a", nil)
}

func TestTheErrorsOfSQS(t *testing.T) {
	checkAll(t, map[string]string{
		passing: `400 RequestThrottled, 403 RequestThrottled, 400 ThrottlingException, 400 KmsThrottled, 403 OverLimit,
			400 QueueDeletedRecently, 400 RequestExpired, 403 ExpiredToken, 403 ExpiredTokenException,
			408 RequestTimeoutException, 500 InternalError, 500 InternalFailure, 503 ServiceUnavailable,
			408 FromAProxy, 429 FromAProxy, 502 FromAProxy, 504 FromAProxy`,
		refusal: `400 BatchEntryIdsNotDistinct, 400 BatchRequestTooLong, 400 EmptyBatchRequest, 404 InvalidAddress,
			400 InvalidAttributeName, 400 InvalidAttributeValue, 400 InvalidBatchEntryId, 400 InvalidIdFormat,
			400 InvalidMessageContents, 403 InvalidSecurity, 400 KmsAccessDenied, 400 KmsDisabled, 400 KmsInvalidKeyUsage,
			400 KmsInvalidState, 400 KmsNotFound, 403 KmsOptInRequired, 400 MessageNotInflight, 403 PurgeQueueInProgress,
			400 QueueDoesNotExist, 400 QueueNameExists, 404 ReceiptHandleIsInvalid, 404 ResourceNotFoundException,
			400 TooManyEntriesInBatchRequest, 400 UnsupportedOperation, 403 AccessDenied, 400 AccessDeniedException,
			400 IncompleteSignature, 400 InvalidAction, 403 InvalidClientTokenId, 400 InvalidParameterCombination,
			400 InvalidParameterValue, 400 InvalidQueryParameter, 404 MalformedQueryString, 400 MissingAction,
			403 MissingAuthenticationToken, 400 MissingParameter, 400 NotAuthorized, 403 OptInRequired,
			403 SignatureDoesNotMatch, 403 UnrecognizedClientException, 400 ValidationError, 501 FromAProxy`,
	}, func(status int, code string) error { return push(t, sqsError(status, code), staticKeys) })
}

func TestSQSNamesSomeErrorsInAHeader(t *testing.T) {
	for name, code := range map[string]string{
		"KmsThrottled":         "KMS.ThrottlingException",
		"QueueDeletedRecently": "AWS.SimpleQueueService.QueueDeletedRecently",
	} {
		client := answering(400, `{"__type":"com.amazonaws.sqs#`+name+`"}`, "X-Amzn-Query-Error", code+";Sender")
		check(t, code, push(t, client, staticKeys), passing)
	}
}

func TestTheErrorsOfS3(t *testing.T) {
	checkAll(t, map[string]string{
		passing: `400 BadDigest, 409 ConditionalRequestConflict, 400 ExpiredToken, 400 IncompleteBody, 500 InternalError,
			409 OperationAborted, 307 Redirect, 400 RequestTimeout, 403 RequestTimeTooSkewed, 503 ServiceUnavailable,
			503 SlowDown, 307 TemporaryRedirect, 400 TokenRefreshRequired`,
		refusal: `403 AccessDenied, 403 AccountProblem, 403 AllAccessDisabled, 400 AmbiguousGrantByEmailAddress,
			400 AuthorizationHeaderMalformed, 409 BucketAlreadyExists, 409 BucketAlreadyOwnedByYou, 409 BucketNotEmpty,
			400 CredentialsNotSupported, 403 CrossLocationLoggingProhibited, 400 EncryptionTypeMismatch, 400 EntityTooSmall,
			400 EntityTooLarge, 400 IdempotencyParameterMismatch, 400 IllegalVersioningConfigurationException,
			400 IncorrectNumberOfFilesInPostRequest, 400 InlineDataTooLarge, 403 InvalidAccessKeyId,
			400 InvalidAddressingHeader, 400 InvalidArgument, 400 InvalidBucketName, 409 InvalidBucketState,
			400 InvalidDigest, 400 InvalidEncryptionAlgorithmError, 400 InvalidLocationConstraint, 403 InvalidObjectState,
			400 InvalidPart, 400 InvalidPartOrder, 403 InvalidPayer, 400 InvalidPolicyDocument, 416 InvalidRange,
			400 InvalidRequest, 403 InvalidSecurity, 400 InvalidSOAPRequest, 400 InvalidStorageClass,
			400 InvalidTargetBucketForLogging, 400 InvalidToken, 400 InvalidURI, 400 InvalidWriteOffset, 400 KeyTooLongError,
			400 MalformedACLError, 400 MalformedPOSTRequest, 400 MalformedXML, 400 MaxMessageLengthExceeded,
			400 MaxPostPreDataLengthExceededError, 400 MetadataTooLarge, 405 MethodNotAllowed, 400 MissingAttachment,
			411 MissingContentLength, 400 MissingRequestBodyError, 400 MissingSecurityElement, 400 MissingSecurityHeader,
			400 NoLoggingStatusForKey, 404 NoSuchBucket, 404 NoSuchBucketPolicy, 404 NoSuchKey,
			404 NoSuchLifecycleConfiguration, 404 NoSuchUpload, 404 NoSuchVersion, 404 NotFound, 501 NotImplemented,
			403 NotSignedUp, 403 ObjectAlreadyInActiveTierError, 403 ObjectNotInActiveTierError, 301 PermanentRedirect,
			412 PreconditionFailed, 409 RestoreAlreadyInProgress, 400 RequestIsNotMultiPartContent,
			400 RequestTorrentOfBucketError, 403 SignatureDoesNotMatch, 400 TooManyBuckets, 400 TooManyParts,
			400 UnexpectedContent, 400 UnresolvableGrantByEmailAddress, 400 UserKeyMustBeSpecified`,
	}, func(status int, code string) error { return put(t, status, code) })
}

// SQS and S3 pass on what KMS answers, with a prefix. In a batch, the code counts for more than whose fault it is.
func TestTheErrorsOfKMS(t *testing.T) {
	table := map[string]string{
		passing: `400 KMS.ThrottlingException, 400 KMS.KMSInternalException, 400 KMS.DependencyTimeoutException,
			400 KMS.KeyUnavailableException`,
		refusal: `400 KMS.AccessDeniedException, 400 KMS.DisabledException, 400 KMS.IncorrectKeyException,
			400 KMS.InvalidCiphertextException, 400 KMS.InvalidGrantTokenException, 400 KMS.InvalidKeyUsageException,
			400 KMS.InvalidStateException, 400 KMS.KMSInvalidStateException, 400 KMS.NotFoundException, 403 KMS.OptInRequired`,
	}
	checkAll(t, table, func(status int, code string) error { return put(t, status, code) })
	checkAll(t, table, func(status int, code string) error { return push(t, sqsError(status, code), staticKeys) })
	for _, senderFault := range []bool{false, true} {
		checkAll(t, table, func(_ int, code string) error { return push(t, entryError(code, senderFault), staticKeys) })
	}
}

// signIn returns the error of a push for which the provider finds no credentials.
func signIn(t *testing.T, provider aws.CredentialsProvider) error {
	err := push(t, failing(errors.New("a request was sent without credentials")), aws.NewCredentialsCache(provider))
	if errors.Is(err, adapters.ErrUnreachable) && !errors.Is(err, adapters.ErrNotSent) {
		t.Errorf("the task may have been sent: %v", err)
	}
	return err
}

func TestTheErrorsOfSTS(t *testing.T) {
	checkAll(t, map[string]string{
		passing: `400 Throttling, 400 IDPCommunicationError, 400 ExpiredTokenException, 403 ExpiredToken, 400 RequestExpired,
			500 InternalFailure, 503 ServiceUnavailable`,
		refusal: `403 AccessDenied, 403 IDPRejectedClaim, 400 InvalidIdentityToken, 403 InvalidClientTokenId,
			400 MalformedPolicyDocument, 400 PackedPolicyTooLarge, 403 RegionDisabledException, 400 ValidationError`,
	}, func(status int, code string) error {
		client := sts.New(sts.Options{
			Region: "eu-west-1", BaseEndpoint: new(nowhere), Credentials: staticKeys, Retryer: aws.NopRetryer{},
			HTTPClient: answering(status, "<ErrorResponse><Error><Code>"+code+"</Code></Error></ErrorResponse>"),
		})
		return signIn(t, stscreds.NewAssumeRoleProvider(client, "arn:aws:iam::123456789012:role/worker"))
	})
}

func TestTheErrorsOfSingleSignOn(t *testing.T) {
	checkAll(t, map[string]string{
		passing: `429 TooManyRequestsException, 400 SlowDownException, 500 InternalServerException`,
		refusal: `400 InvalidRequestException, 404 ResourceNotFoundException, 401 UnauthorizedException,
			400 AccessDeniedException, 401 InvalidClientException, 400 InvalidGrantException, 400 UnauthorizedClientException`,
	}, func(status int, code string) error {
		client := sso.New(sso.Options{
			Region: "eu-west-1", BaseEndpoint: new(nowhere), Retryer: aws.NopRetryer{},
			HTTPClient: answering(status, "{}", "X-Amzn-Errortype", code),
		})
		return signIn(t, aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			input := &sso.GetRoleCredentialsInput{AccessToken: new("a"), AccountId: new("1"), RoleName: new("worker")}
			_, err := client.GetRoleCredentials(ctx, input)
			return aws.Credentials{}, err
		}))
	})
}

func TestTheErrorsOfARoleLookUp(t *testing.T) {
	for name, provider := range map[string]func(clientFunc) aws.CredentialsProvider{
		"instance": func(client clientFunc) aws.CredentialsProvider {
			options := imds.Options{Endpoint: nowhere, HTTPClient: client, Retryer: aws.NopRetryer{}, ClientEnableState: imds.ClientEnabled}
			return ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = imds.New(options) })
		},
		"container": func(client clientFunc) aws.CredentialsProvider {
			return endpointcreds.New(nowhere, func(o *endpointcreds.Options) { o.HTTPClient, o.Retryer = client, aws.NopRetryer{} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			checkAll(t, map[string]string{passing: "429, 500, 503", refusal: "400, 403, 404"}, func(status int, _ string) error {
				return signIn(t, provider(answering(status, "")))
			})
			for _, err := range []error{context.DeadlineExceeded, os.ErrDeadlineExceeded, io.ErrUnexpectedEOF} {
				check(t, err.Error(), signIn(t, provider(failing(err))), passing)
			}
		})
	}
}

func TestTheErrorsOfACredentialProcess(t *testing.T) {
	check(t, "a failure", signIn(t, processcreds.NewProvider("exit 1")), refusal)
	slow := processcreds.NewProvider("exec sleep 60", func(o *processcreds.Options) { o.Timeout = 50 * time.Millisecond })
	check(t, "a timeout", signIn(t, slow), passing)
}

func TestAnUntrustedCertificateIsARefusal(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	err := pushWith(t, "sqs:?endpoint="+server.URL, sqs.Adapter{})
	check(t, "an untrusted certificate", err, refusal)
	if !strings.Contains(fmt.Sprint(err), "AWS_CA_BUNDLE") {
		t.Errorf("the error names no remedy: %v", err)
	}
}

func TestARefusalNamesThePermission(t *testing.T) {
	for want, errs := range map[string][]error{
		"sqs:SendMessage ": {push(t, sqsError(403, "AccessDenied"), staticKeys), push(t, entryError("AccessDenied", true), staticKeys)},
		"s3:PutObject ":    {put(t, 403, "AccessDenied")},
		"kms:GenerateDataKey and kms:Decrypt": {
			push(t, sqsError(400, "KmsAccessDenied"), staticKeys),
			push(t, entryError("KMS.AccessDeniedException", true), staticKeys),
		},
	} {
		for _, err := range errs {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want an error that names %s", err, want)
			}
		}
	}
}
